//! The webhook and the reconciler together, with no more than the chart's RBAC.

use serde_json::json;

use crate::support::release::{Release, account_kubeconfig};
use crate::support::{ApiServer, CLUSTER, GUESTS_ON_LOOPBACK, Gate, eventually, until};

const EDGE: &str = "team/edge";
const ADDRESS: &str = "192.0.2.1";

#[tokio::test]
async fn the_charts_roles_allow_each_kind_of_write() {
    let (host, guest) = tokio::join!(ApiServer::host(), ApiServer::start(&[ADDRESS], &[]));
    Release::render("").await.without_webhooks().apply(&host).await;
    let gate = Gate::on(&host).env("KUBECONFIG", account_kubeconfig(&host).await);
    let mut gate = gate.settings(GUESTS_ON_LOOPBACK).start().await;
    gate.register(&host).await;
    let exists = async |kind, object, expected| {
        let is_so = async || (host.get(kind, object).await.is_some() == expected).then_some(());
        eventually(object, is_so).await;
    };

    // The Cluster's spec and status, a new Secret, and Events.
    host.create_cluster("edge", "{mode: hcp, expose: {loadBalancer: {}}}", &guest).await;
    let assigned = json!({"loadBalancer": {"ingress": [{"ip": ADDRESS}]}});
    host.patch_status("v1/Service", "team/k3k-edge-service", assigned).await;
    host.condition(CLUSTER, EDGE, "RegistrationReady", "True/Ready").await;
    until("the address to be defaulted, through our own webhooks", async || {
        let cluster = host.get(CLUSTER, EDGE).await.unwrap();
        let defaulted = cluster["metadata"]["annotations"]["k3k-gate.io/defaulted"].to_string();
        let is_done = cluster["spec"]["tlsSANs"] == json!([ADDRESS]) && defaulted.contains(ADDRESS);
        if is_done { Ok(()) } else { Err(cluster.to_string()) }
    })
    .await;
    assert!(!host.list("events.k8s.io/v1/Event", "team").await.is_empty());

    // A Service of our own comes and goes, and so does the Secret.
    let per_server = json!({
        "metadata": {"annotations": {"k3k-gate.io/per-server-port": "30444"}},
        "spec": {"servers": 3, "tlsSANs": [ADDRESS, "192.0.2.2"], "expose": {"loadBalancer": null, "nodePort": {}}},
    });
    host.patch(CLUSTER, EDGE, per_server).await;
    host.provision(EDGE, &guest).await;
    exists("v1/Service", "team/k3k-edge-per-server", true).await;
    let closed = "{metadata: {annotations: {k3k-gate.io/per-server-port: null}}, spec: {expose: {nodePort: null}}}";
    host.patch(CLUSTER, EDGE, closed).await;
    host.provision(EDGE, &guest).await;
    exists("v1/Service", "team/k3k-edge-per-server", false).await;
    exists("v1/Secret", "team/k3k-edge-registration", false).await;

    // A SubjectAccessReview, which fails closed.
    let addon = "spec: {addons: [{secretRef: manifests, secretNamespace: default}]}";
    host.patch(CLUSTER, EDGE, addon).await;

    gate.process.signal("INT");
    assert!(gate.process.exited().await.success());
    let lease = host.get("coordination.k8s.io/v1/Lease", "gate/k3k-gate").await.unwrap();
    assert_eq!(lease["spec"].get("holderIdentity"), None);
    let log = gate.process.log();
    assert!(!log.contains("is forbidden"), "{log}");
}
