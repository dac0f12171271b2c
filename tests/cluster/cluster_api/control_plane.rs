//! A HostedControlPlane, from before Cluster API is installed until it is deleted.

use super::*;
use crate::support::{CLUSTER, Outcome};

const KUBECONFIG: &str = "team/edge-kubeconfig";
const BINDING: &str = "rbac.authorization.k8s.io/v1/ClusterRoleBinding";

impl Site {
    async fn plane_is(&self, condition: &str, expected: &str) -> String {
        self.host.condition(CONTROL_PLANE, PLANE, condition, expected).await
    }

    /// Waits for a kubeconfig other than `old`.
    async fn kubeconfig_after(&self, old: &str) -> String {
        let is_new = async || self.host.secret(KUBECONFIG, "value").await.filter(|new| new != old);
        eventually("another kubeconfig", is_new).await
    }

    /// Real kubectl. It dials loopback, and verifies the kubeconfig's own server name.
    async fn kubectl_with(&self, kubeconfig: &str, args: &[&str]) -> Outcome {
        let path = self.guest.path("issued");
        std::fs::write(&path, kubeconfig).unwrap();
        let server = yaml(kubeconfig)["clusters"][0]["cluster"]["server"].to_string();
        let flags = [
            format!("--kubeconfig={}", path.display()),
            format!("--server=https://127.0.0.1:{}", self.guest.port),
            format!(
                "--tls-server-name={}",
                SANS.iter().find(|san| server.contains(**san)).unwrap()
            ),
        ];
        self.guest.kubectl(&[args, &flags.each_ref().map(String::as_str)].concat(), "").await
    }

    async fn lists_nodes(&self, kubeconfig: &str, expected: &str) {
        until(&format!("kubectl to say {expected}"), async || {
            let outcome = self.kubectl_with(kubeconfig, &["get", "--raw=/api/v1/nodes"]).await;
            if format!("{outcome:?}").contains(expected) { Ok(()) } else { Err(outcome) }
        })
        .await;
    }

    async fn put_kubeconfig(&self, kind: &str, owner: &Value) {
        let owner = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"],
            "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"],
        });
        self.host
            .api(SECRET, "team")
            .delete_opt("edge-kubeconfig", &Default::default())
            .await
            .unwrap();
        let metadata = json!({
            "name": "edge-kubeconfig", "namespace": "team",
            "ownerReferences": [owner], "annotations": {"copy-to": "elsewhere"},
        });
        let secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": kind, "stringData": {"value": "theirs"},
        });
        self.host.apply(secret).await;
    }

    async fn set_paused(&self, is_paused: bool) {
        self.host.patch(CAPI_CLUSTER, EDGE, json!({"spec": {"paused": is_paused}})).await;
        self.plane_is("Paused", if is_paused { "True/Paused" } else { "False/NotPaused" }).await;
    }
}

#[tokio::test]
async fn serves_its_cluster_and_no_other() {
    let mut site = Site::bare().await;
    // With the webhook, which the controller's own changes to the spec have to pass.
    let gate = gate(&site.host, "registration: {token: server}", &[]).await;
    guard(&site.host, &gate).await;
    waits_for_each_thing_that_is_missing(&mut site).await;
    let kubeconfig = publishes_what_the_contract_asks(&site, &gate).await;
    let kubeconfig = follows_the_endpoint_unless_paused(&site, &gate, &kubeconfig).await;
    adopts_only_from_its_cluster(&site, &gate).await;

    // Another guest has other CAs.
    let adopted = site.kubeconfig_after(&kubeconfig).await;
    site.guest = k3s_guest().await.0;
    site.host.provision(EDGE, &site.guest).await;
    site.pass(&gate, CONTROL_PLANE, PLANE).await;
    let kubeconfig = site.kubeconfig_after(&adopted).await;
    site.lists_nodes(&kubeconfig, "NodeList").await;

    let token = site.token("edge-control-plane").await;
    site.authenticates(&token, true).await;
    site.host.delete(CONTROL_PLANE, PLANE).await;
    site.gone(CONTROL_PLANE, PLANE).await;
    site.lists_nodes(&kubeconfig, "Forbidden").await;
    site.authenticates(&token, false).await;
    let cluster = site.host.get(CLUSTER, EDGE).await.unwrap();
    assert!(
        cluster["metadata"].get("deletionTimestamp").is_none() && owner_kinds(&cluster).is_empty()
    );

    // A new control plane does not give the old certificate its rights back.
    site.host.apply(example("HostedControlPlane", "{}")).await;
    site.lists_nodes(&site.kubeconfig_after(&kubeconfig).await, "NodeList").await;
    site.lists_nodes(&kubeconfig, "Forbidden").await;
    site.kill(gate).await;
}

async fn waits_for_each_thing_that_is_missing(site: &mut Site) {
    site.host.apply(example("HostedControlPlane", "{}")).await;
    site.plane_is("Available", "False/ClusterAPINotInstalled").await;
    install_cluster_api(&site.host).await;

    // Anyone who may create a Cluster can have Cluster API make it the owner.
    let other = site.host.apply(example("Cluster", "metadata: {name: other}")).await;
    let owner = json!({"apiVersion": other["apiVersion"], "kind": "Cluster", "name": "other", "uid": other["metadata"]["uid"]});
    let metadata =
        json!({"ownerReferences": [owner], "labels": {"cluster.x-k8s.io/cluster-name": "other"}});
    site.host.patch(CONTROL_PLANE, PLANE, json!({"metadata": metadata})).await;
    site.plane_is("Available", "False/WaitingForCluster").await;

    site.guest.stop();
    site.host.delete(SECRET, "team/k3k-edge-bootstrap").await;
    site.host.apply(example("Cluster", "{}")).await;
    site.plane_is("Available", "False/GuestUnavailable").await;
    let plane = site.host.get(CONTROL_PLANE, PLANE).await.unwrap();
    assert!(plane["status"]["initialization"].is_null());

    site.guest.resume().await;
    site.plane_is("KubeconfigReady", "Unknown/WaitingForCA").await;
    site.host.provision(EDGE, &site.guest).await;
    site.plane_is("KubeconfigReady", "True/Ready").await;
    assert_eq!(site.host.get(SECRET, "team/other-kubeconfig").await, None);
}

async fn publishes_what_the_contract_asks(site: &Site, gate: &Gate) -> String {
    site.plane_is("Available", "True/Available").await;
    let mut plane = site.host.get(CONTROL_PLANE, PLANE).await.unwrap();
    assert_eq!(plane["spec"]["controlPlaneEndpoint"], json!({"host": SANS[0], "port": 30443}));
    plane["status"].as_object_mut().unwrap().remove("conditions");
    let expected = json!({
        "initialization": {"controlPlaneInitialized": true}, "externalManagedControlPlane": true,
        "version": site.release, "versions": [{"version": site.release}], "dataSecretName": "edge-control-plane-join",
    });
    assert_eq!(plane["status"], expected);

    let deployment = site.host.apply(example("MachineDeployment", "{}")).await;
    let named = &deployment["spec"]["template"]["spec"]["bootstrap"]["dataSecretName"];
    assert_eq!(*named, expected["dataSecretName"]);
    for name in [KUBECONFIG, "team/edge-control-plane-join"] {
        let secret = site.host.get(SECRET, name).await.unwrap();
        assert_eq!(secret["type"], "cluster.x-k8s.io/secret");
        assert_eq!(secret["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"], "edge");
        assert_eq!(owner_kinds(&secret), ["HostedControlPlane"]);
    }
    let user_data = site.host.secret("team/edge-control-plane-join", "value").await.unwrap();
    for part in [&site.release, "https://192.0.2.1:30443", "provider-id=hcloud://{{ ds.meta_data"] {
        assert!(user_data.contains(part), "{part}");
    }
    site.authenticates(&site.token("edge-control-plane").await, true).await;

    let kubeconfig = site.kubeconfig_after("").await;
    site.lists_nodes(&kubeconfig, "NodeList").await;
    let user = site.kubectl_with(&kubeconfig, &["auth", "whoami", "-ojson"]).await.ok();
    let group = format!("k3k-gate:cluster-api:{}", plane["metadata"]["uid"].as_str().unwrap());
    assert_eq!(yaml(&user)["status"]["userInfo"]["groups"], json!([group, "system:authenticated"]));

    let at_rest = site.host.list(SECRET, "team").await;
    site.pass(gate, CONTROL_PLANE, PLANE).await;
    let is_ours = |secret: &&Value| name(secret).starts_with("edge-");
    assert!(
        site.host
            .list(SECRET, "team")
            .await
            .iter()
            .filter(is_ours)
            .eq(at_rest.iter().filter(is_ours))
    );
    kubeconfig
}

async fn follows_the_endpoint_unless_paused(site: &Site, gate: &Gate, old: &str) -> String {
    site.set_paused(true).await;
    site.guest.delete(BINDING, "k3k-gate:cluster-api:edge-control-plane").await;
    site.host.patch(CLUSTER, EDGE, "spec: {tlsSANs: [192.0.2.2]}").await;
    site.pass(gate, CONTROL_PLANE, PLANE).await;
    assert!(site.kubeconfig_after("").await == old);
    site.lists_nodes(old, "Forbidden").await;

    site.set_paused(false).await;
    let new = site.kubeconfig_after(old).await;
    assert_eq!(yaml(&new)["clusters"][0]["cluster"]["server"], "https://192.0.2.2:30443");
    assert!(yaml(&new)["users"] != yaml(old)["users"]);
    site.lists_nodes(&new, "NodeList").await;
    new
}

async fn adopts_only_from_its_cluster(site: &Site, gate: &Gate) {
    let ours = site.host.get(CAPI_CLUSTER, EDGE).await.unwrap();
    let other = site.host.get(CAPI_CLUSTER, "team/other").await.unwrap();
    for (kind, owner) in [("Opaque", &other), ("Opaque", &ours), ("cluster.x-k8s.io/secret", &ours)]
    {
        let pause =
            |value| json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}});
        site.host.patch(CONTROL_PLANE, PLANE, pause(Some(""))).await;
        site.plane_is("Paused", "True/Paused").await;
        site.put_kubeconfig(kind, owner).await;
        site.host.patch(CONTROL_PLANE, PLANE, pause(None)).await;
        site.plane_is("Paused", "False/NotPaused").await;
        if *owner == other {
            site.plane_is("KubeconfigReady", "False/NameTaken").await;
            site.pass(gate, CONTROL_PLANE, PLANE).await;
            assert_eq!(site.kubeconfig_after("").await, "theirs");
            continue;
        }
        site.lists_nodes(&site.kubeconfig_after("theirs").await, "NodeList").await;
        let secret = site.host.get(SECRET, KUBECONFIG).await.unwrap();
        assert_eq!(secret["type"], "cluster.x-k8s.io/secret");
        assert_eq!(owner_kinds(&secret), ["HostedControlPlane"]);
        assert!(secret["metadata"].get("annotations").is_none());
    }
}

#[tokio::test]
async fn renews_every_credential_at_half_life() {
    let site = Site::linked().await;
    site.host.apply(example("WorkerPool", "spec: {replicas: 1}")).await;
    let gate = site.reconciler("registration: {ttl: 30s}").await;
    let machine = site.machines(1).await.remove(0);
    let before = site.host.get(MACHINE, &format!("team/{machine}")).await;
    let first = site.kubeconfig_after("").await;
    let holders = ["edge-control-plane", &machine];
    let tokens = [site.token(holders[0]).await, site.token(holders[1]).await];
    site.lists_nodes(&first, "NodeList").await;

    for (holder, old) in holders.iter().zip(&tokens) {
        let is_new = async || Some(site.token(holder).await).filter(|new| new != old);
        site.authenticates(&eventually("a new token", is_new).await, true).await;
        assert!(site.guest.user_of(old).await.is_some(), "the two overlap");
    }
    site.lists_nodes(&site.kubeconfig_after(&first).await, "NodeList").await;
    site.lists_nodes(&first, "must be logged in").await;
    site.authenticates(&tokens[0], false).await;
    assert_eq!(site.host.get(MACHINE, &format!("team/{machine}")).await, before);
    site.kill(gate).await;
}
