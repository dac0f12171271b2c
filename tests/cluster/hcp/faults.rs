//! The reconciler converges whatever goes wrong around it.

use super::*;

const READY: &str = "RegistrationReady";
const CRD: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";

#[tokio::test]
async fn survives_its_api_servers() {
    let (host, guest) = tokio::join!(ApiServer::start(&[], &[]), ApiServer::start(&SANS, &[]));
    let mut site = Site::of(host, guest).await;
    let gate = waits_for_the_crd(&site).await;
    let token = site.token_after("").await;
    catches_up_after_its_watches_expire(&site).await;
    is_not_held_up_by_hanging_guests(&site).await;
    steps_down_while_the_host_is_away(&mut site, &gate).await;
    works_around_a_cluster_that_does_not_parse(&site).await;
    assert_eq!(site.token_after("").await, token);
    assert_eq!(site.tokens().await, [bare(&token)]);
}

async fn leads(gate: &Gate, expected: bool) {
    let is_so = async || ((gate.metric("k3k_gate_leader").await == 1.0) == expected).then_some(());
    eventually(&format!("leadership to be {expected}"), is_so).await;
}

async fn waits_for_the_crd(site: &Site) -> Gate {
    let gate = Gate::on(&site.host)
        .env("KUBECONFIG", site.host.path("proxied"))
        .args(&["--only=reconciler"])
        .settings(GUESTS_ON_LOOPBACK)
        .spawn();
    let has_asked = async || {
        site.traffic.record().calls.iter().any(|call| call.contains("/clusters")).then_some(())
    };
    eventually("a call for Clusters", has_asked).await;
    site.host.install_crds(&ApiServer::k3k_crds()).await;
    site.host.apply("{apiVersion: v1, kind: Namespace, metadata: {name: team}}").await;
    site.host.create_cluster("edge", ON_NODE_PORT, &site.guest).await;
    site.condition(READY, "True/Ready").await;
    gate
}

async fn catches_up_after_its_watches_expire(site: &Site) {
    let kubeconfig = site.traffic.proxy(&site.guest, &SANS).await;
    site.set_secret("team/k3k-edge-kubeconfig", "kubeconfig.yaml", kubeconfig).await;
    site.nudge().await;
    let is_watch = |call: &String| call.contains("default/endpointslices?&watch=true");
    eventually("a watch on the guest", async || {
        site.traffic.record().calls.iter().any(is_watch).then_some(())
    })
    .await;

    site.traffic.record().drops_events = true;
    site.overwrite("192.0.2.99", 443).await;
    site.traffic.expire_watches();
    site.published(&["192.0.2.1"], 30443).await;

    site.traffic.record().drops_events = true;
    site.change("{tlsSANs: [192.0.2.2]}").await;
    site.traffic.expire_watches();
    site.published(&["192.0.2.2"], 30443).await;
}

async fn is_not_held_up_by_hanging_guests(site: &Site) {
    let hanging = Traffic::default();
    hanging.record().hangs = true;
    let kubeconfig = hanging.proxy(&site.guest, &SANS).await;
    let names: Vec<_> = (0..20).map(|n| format!("hangs-{n}")).collect();
    for name in &names {
        site.host.create_cluster(name, "{mode: hcp, expose: {nodePort: {}}}", &site.guest).await;
        site.set_secret(&format!("team/k3k-{name}-kubeconfig"), "kubeconfig.yaml", &kubeconfig)
            .await;
        site.host.patch(CLUSTER, &format!("team/{name}"), "spec: {tlsSANs: [192.0.2.3]}").await;
    }
    site.change("{tlsSANs: [192.0.2.1]}").await;
    site.published(&["192.0.2.1"], 30443).await;
    for name in &names {
        let cluster = format!("team/{name}");
        assert_has(
            &site.host.condition(CLUSTER, &cluster, READY, "False/GuestUnavailable").await,
            "no answer",
        );
        site.host.delete(CLUSTER, &cluster).await;
    }
}

async fn steps_down_while_the_host_is_away(site: &mut Site, gate: &Gate) {
    site.host.stop();
    leads(gate, false).await;
    site.overwrite("192.0.2.99", 443).await;
    site.host.resume().await;
    leads(gate, true).await;
    site.published(&["192.0.2.1"], 30443).await;
}

async fn works_around_a_cluster_that_does_not_parse(site: &Site) {
    // As if it had been stored under a looser version of the CRD.
    let servers = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/servers";
    let loosen =
        json!([{"op": "replace", "path": servers, "value": {"x-kubernetes-int-or-string": true}}]);
    let loosen = kube::api::Patch::<()>::Json(serde_json::from_value(loosen).unwrap());
    site.host.api(CRD, "").patch("clusters.k3k.io", &Default::default(), &loosen).await.unwrap();
    let odd = "{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: odd, namespace: team}, spec: {servers: three}}";
    until("the looser schema", async || site.host.try_apply(odd).await).await;
    assert_has(
        &site.host.condition(CLUSTER, "team/odd", "SpecValid", "False/Unreadable").await,
        "spec.servers",
    );

    site.traffic.expire_watches();
    site.change("{tlsSANs: [192.0.2.3]}").await;
    site.published(&["192.0.2.3"], 30443).await;
}

#[tokio::test]
async fn survives_its_own_death() {
    let site = Site::new().await;
    site.host.create_cluster("edge", ON_NODE_PORT, &site.guest).await;
    let kubeconfig = site.traffic.proxy(&site.guest, &SANS).await;
    site.set_secret("team/k3k-edge-kubeconfig", "kubeconfig.yaml", kubeconfig).await;
    converges_from_nothing(&site).await;
    renews_with_one_overlap(&site).await;
    withdraws_everything(&site).await;
    hands_over_the_lease(&site).await;
}

/// Kills a reconciler just before its write number `writes + 1`, and lets another one finish.
/// Returns the tokens that were live in between, or `None` if there was no such write.
async fn interrupt(site: &Site, settings: &str, writes: usize) -> Option<Vec<String>> {
    site.traffic.record().writes_allowed = Some(writes);
    let gate = site.reconciler(settings).await;
    eventually("a held write or the end of the pass", async || {
        let has_passed =
            gate.metric(r#"k3k_gate_reconciles_total{controller="hcp",result="success"}"#).await
                > 0.0;
        (has_passed || site.traffic.record().is_holding).then_some(())
    })
    .await;
    site.kill(gate).await;
    let was_held = std::mem::take(&mut site.traffic.record().is_holding);
    let live = site.tokens().await;
    site.traffic.record().writes_allowed = None;
    let gate = site.reconciler(settings).await;
    site.pass(&gate).await;
    site.kill(gate).await;
    was_held.then_some(live)
}

async fn converges_from_nothing(site: &Site) {
    for writes in 0.. {
        let between = interrupt(site, "", writes).await;
        site.published(&["192.0.2.1"], 30443).await;
        site.condition(READY, "True/Ready").await;
        assert_eq!(
            site.tokens().await,
            [bare(&site.token_after("").await)],
            "after {writes} writes"
        );
        let Some(between) = between else { return assert!(writes >= 5, "only {writes} writes") };
        assert!(between.len() <= 1, "after {writes} writes");
        site.host.delete(SECRET, REGISTRATION).await;
        site.host.patch_status(CLUSTER, EDGE, "conditions: null").await;
        site.guest.delete(ENDPOINTS, KUBERNETES).await;
        site.guest.delete(SLICE, KUBERNETES).await;
    }
}

async fn renews_with_one_overlap(site: &Site) {
    for writes in 0.. {
        let old = site.token_after("").await;
        // Three times the last lifetime, so the token that is out is past its half-life.
        let settings = format!("registration: {{ttl: {}h}}", 72 * 3_usize.pow(writes as u32));
        let between = interrupt(site, &settings, writes).await;
        let new = site.token_after(&old).await;
        let mut expected = [bare(&old), bare(&new)];
        expected.sort_unstable();
        assert_eq!(site.tokens().await, expected, "after {writes} writes");
        let Some(between) = between else { return assert!(writes >= 3, "only {writes} writes") };
        assert!(between.len() <= 2 && between.iter().any(|token| token == bare(&old)));
    }
}

async fn withdraws_everything(site: &Site) {
    for writes in 0.. {
        site.host.patch(CLUSTER, EDGE, "spec: {tlsSANs: [localhost]}").await;
        let between = interrupt(site, "", writes).await;
        assert_eq!(
            (site.host.get(SECRET, REGISTRATION).await, site.tokens().await),
            (None, vec![])
        );
        site.host.patch(CLUSTER, EDGE, "spec: {tlsSANs: [192.0.2.1]}").await;
        if between.is_none() {
            return assert!(writes >= 3, "only {writes} writes");
        }
        let gate = site.reconciler("").await;
        site.condition(READY, "True/Ready").await;
        site.kill(gate).await;
    }
}

async fn hands_over_the_lease(site: &Site) {
    let holder = async || {
        site.host.get(LEASE, "default/k3k-gate").await.unwrap()["spec"]["holderIdentity"].clone()
    };
    let first = site.reconciler("").await;
    leads(&first, true).await;
    let mut second = site.reconciler("").await;
    site.pass(&first).await;
    assert_eq!(second.metric("k3k_gate_reconciles_total").await, 0.0);

    // A leader that stalls is replaced, and stands down when it wakes.
    first.process.signal("STOP");
    leads(&second, true).await;
    first.process.signal("CONT");
    leads(&first, false).await;
    site.pass(&second).await;
    drop(first);

    assert!(holder().await.is_string());
    second.process.signal("INT");
    assert!(second.process.exited().await.success());
    assert_eq!(holder().await, Value::Null);
}
