//! A NodePort cluster, from its first pass until it is no longer exposed.

use super::*;
use crate::support::{SERVER_TOKEN, yaml};

#[tokio::test]
async fn a_cluster_becomes_joinable_and_stays_so() {
    let site = Site::new().await;
    let gate = site.reconciler("").await;
    waits_for_k3k(&site).await;
    let token = publishes_and_registers(&site, &gate).await;
    prints_the_command_and_the_steps(&site, &token).await;
    repairs_without_writing_to_the_cluster(&site, &gate).await;
    rests_through_a_reissued_kubeconfig(&site, &gate).await;
    shows_no_token_outside_its_secret(&site, &gate, &token).await;

    site.kill(gate).await;
    let gate = site.reconciler("").await;
    site.traffic.record().writes.clear();
    site.pass(&gate).await;
    assert_eq!(site.traffic.record().writes, [""; 0], "a restart reuses everything");

    deleting_the_secret_revokes_the_token(&site, &token).await;
    withdraws_the_command_with_the_endpoint(&site, &gate).await;
    let calls = site.traffic.record().calls.clone();
    let lists_secrets = |call: &&String| call.starts_with("GET") && call.contains("/secrets?&");
    assert_eq!(calls.iter().filter(lists_secrets).find(|call| !call.contains("kube-system")), None);
}

async fn waits_for_k3k(site: &Site) {
    let metadata = "{name: edge, namespace: team}";
    let cluster = format!(
        "{{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {metadata}, spec: {ON_NODE_PORT}}}"
    );
    site.host.apply(cluster).await;
    site.condition("RegistrationReady", "False/HCPNoExternalEndpoint").await;
    site.condition("ConfigInSync", "Unknown/NotProvisioned").await;
    let status = site.cli(&["status", "edge"]).await;
    assert_eq!(status.code, 1);
    assert_has(&status.stdout, "FAIL  Service      k3k has not made k3k-edge-service");
    let missing = site.cli(&["status", "other"]).await;
    assert_eq!(missing.code, 2);
    assert_has(&missing.stderr, r#"there is no Cluster "other" in namespace "team""#);
}

async fn publishes_and_registers(site: &Site, gate: &Gate) -> String {
    let theirs = yaml(
        "{type: Ready, status: 'True', reason: Provisioned, message: up, lastTransitionTime: '2025-01-01T00:00:00Z'}",
    );
    site.host.patch_status(CLUSTER, EDGE, json!({"conditions": [theirs]})).await;
    site.host.provision(EDGE, &site.guest).await;
    site.published(&["192.0.2.1"], 30443).await;
    for (name, expected) in [
        ("EndpointsPublished", "True/Published"),
        ("RegistrationReady", "True/Ready"),
        ("ConfigInSync", "True/InSync"),
        ("SpecValid", "True/Valid"),
    ] {
        site.condition(name, expected).await;
        let series = format!(r#"k3k_gate_clusters{{condition="{name}",status="True"}}"#);
        eventually(&series, async || (gate.metric(&series).await == 1.0).then_some(())).await;
    }

    let token = site.token_after("").await;
    let digest =
        ring::digest::digest(&ring::digest::SHA256, site.guest.server_ca.0.certificate.as_bytes());
    let hash: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(token, format!("K10{hash}::{}", site.tokens().await.join(" and ")));
    let user = site.guest.user_of(&token).await.unwrap();
    assert_has(&user["groups"].to_string(), "system:bootstrappers:k3s:default-node-token");

    let cluster = site.host.get(CLUSTER, EDGE).await.unwrap();
    assert_eq!(cluster["status"]["conditions"][0], theirs);
    assert_eq!(cluster["metadata"].get("finalizers"), None);
    let secret = site.host.get(SECRET, REGISTRATION).await.unwrap();
    assert_eq!(secret["metadata"]["ownerReferences"][0]["uid"], cluster["metadata"]["uid"]);
    let crd =
        site.host.get("apiextensions.k8s.io/v1/CustomResourceDefinition", "clusters.k3k.io").await;
    let has_field = crd.unwrap()["spec"].to_string().contains("hcpRegistration");
    let in_status = cluster["status"]["hcpRegistration"].as_str().map(Into::into);
    assert_eq!(in_status, has_field.then(|| command(r#""$K3S_TOKEN""#)));
    token
}

fn command(token: &str) -> String {
    format!(
        "curl -sfL https://get.k3s.io | INSTALL_K3S_VERSION=v1.33.1+k3s1 \
         K3S_URL=https://192.0.2.1:30443 K3S_TOKEN={token} sh -"
    )
}

async fn prints_the_command_and_the_steps(site: &Site, token: &str) {
    assert_eq!(site.cli(&["join", "edge"]).await.ok(), command(token) + "\n");
    let user_data = site.cli(&["join", "edge", "--cloud-init"]).await.ok();
    assert!(user_data.starts_with("#cloud-config\n"));
    assert_eq!(yaml(&user_data), json!({"runcmd": [["sh", "-c", command(token)]]}));
    let status = site.cli(&["status", "edge"]).await.ok();
    assert_has(&status, "ok    Endpoints    published 192.0.2.1 on port 30443");
    assert!(!status.contains(bare(token)));
}

async fn repairs_without_writing_to_the_cluster(site: &Site, gate: &Gate) {
    site.pass(gate).await;
    site.traffic.record().writes.clear();
    site.overwrite("192.0.2.99", 443).await;
    site.published(&["192.0.2.1"], 30443).await;
    site.guest
        .apply(
            "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, endpoints: [],
              metadata: {name: kubernetes-x7k2p, namespace: default, labels: {kubernetes.io/service-name: kubernetes}}}",
        )
        .await;
    site.guest.delete(ENDPOINTS, KUBERNETES).await;
    site.guest.delete(SLICE, KUBERNETES).await;
    site.published(&["192.0.2.1"], 30443).await;
    site.pass(gate).await;
    assert!(gate.metric("k3k_gate_repairs_total").await >= 2.0);
    assert_eq!(site.traffic.record().writes, [""; 0]);
}

async fn rests_through_a_reissued_kubeconfig(site: &Site, gate: &Gate) {
    let to_guest = Traffic::default();
    let proxied = to_guest.proxy(&site.guest, &SANS).await;
    for _ in 0..3 {
        let mut kubeconfig = site.guest.new_admin_kubeconfig();
        kubeconfig["clusters"] = proxied["clusters"].clone();
        site.set_secret("team/k3k-edge-kubeconfig", "kubeconfig.yaml", kubeconfig).await;
        site.pass(gate).await;
    }
    assert_eq!(to_guest.record().connections, 1);
    assert_eq!(to_guest.record().writes, [""; 0]);
    assert_eq!(site.traffic.record().writes, [""; 0]);
}

async fn shows_no_token_outside_its_secret(site: &Site, gate: &Gate, token: &str) {
    let events = json!(site.host.list("events.k8s.io/v1/Event", "team").await).to_string();
    assert_eq!(events.matches("RegistrationReady is True").count(), 1);
    let cluster = site.host.get(CLUSTER, EDGE).await.unwrap().to_string();
    let metadata = site.host.get(SECRET, REGISTRATION).await.unwrap()["metadata"].to_string();
    let everything =
        [events, cluster, metadata, gate.process.log(), gate.admin("/metrics").await.unwrap().1]
            .concat();
    assert!(!everything.contains(token.rsplit('.').next().unwrap()));
    assert!(!everything.contains(SERVER_TOKEN));
}

async fn deleting_the_secret_revokes_the_token(site: &Site, old: &str) {
    site.host.delete(SECRET, REGISTRATION).await;
    site.nudge().await;
    let new = site.token_after(old).await;
    assert_eq!(site.tokens().await, [bare(&new)]);
}

async fn withdraws_the_command_with_the_endpoint(site: &Site, gate: &Gate) {
    site.change("{expose: null}").await;
    site.condition("RegistrationReady", "False/HCPNoExternalEndpoint").await;
    assert_eq!(site.host.get(SECRET, REGISTRATION).await, None);
    assert_eq!(site.tokens().await, [""; 0]);
    assert_eq!(site.host.get(CLUSTER, EDGE).await.unwrap()["status"].get("hcpRegistration"), None);
    let join = site.cli(&["join", "edge"]).await;
    assert_eq!((join.code, join.stdout.as_str()), (1, ""));
    assert_has(&join.stderr, "set spec.expose.nodePort");

    // The guest's objects are k3k's again.
    site.overwrite("10.43.0.99", 443).await;
    site.pass(gate).await;
    site.published(&["10.43.0.99"], 443).await;
}
