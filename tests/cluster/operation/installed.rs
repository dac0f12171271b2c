//! The chart's objects on a real API server, with no pod behind them.

use serde_json::{Value, json};

use crate::support::release::{ACCOUNT, Release};
use crate::support::{ApiServer, CLUSTER, Outcome, eventually, free_port, yaml};

const K3K: &str = "system:serviceaccount:k3k-system:k3k";

/// Enough of one of our kinds for the guard to match it.
const GUARDED_KIND: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: guestaddons.k3k-gate.io}
spec:
  group: k3k-gate.io
  scope: Namespaced
  names: {kind: GuestAddon, plural: guestaddons}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

const VALUES: &str = "
config: {controllers: [addons]}
networkPolicy: {enabled: true, metricsFrom: [{namespaceSelector: {}}]}
tls: {clientCAConfigMap: clients}
tolerations: [{operator: Exists}]
podLabels: {team: platform}
";

#[tokio::test]
async fn is_admitted_with_few_permissions_and_lets_k3k_work_while_we_are_down() {
    let host = ApiServer::host().await;
    std::fs::write(host.path("guarded.yaml"), GUARDED_KIND).unwrap();
    host.install_crds(&host.path("guarded.yaml")).await;
    let metadata =
        |name| json!({"name": name, "namespace": "team", "finalizers": ["k3k.test/hold"]});
    for name in ["live", "leaving"] {
        host.apply(
            json!({"apiVersion": "k3k.io/v1beta1", "kind": "Cluster", "metadata": metadata(name)}),
        )
        .await;
    }
    host.delete(CLUSTER, "team/leaving").await;
    host.apply(json!({
        "apiVersion": "k3k-gate.io/v1alpha1", "kind": "GuestAddon",
        "metadata": metadata("network"), "spec": {"clusterName": "live"},
    }))
    .await;

    // Pod Security's warning about a pod that is not `restricted` would fail this.
    let mut release = Release::render(VALUES).await.calling(free_port());
    release.0.retain(|object| object["kind"] != "CustomResourceDefinition");
    release.apply(&host).await;
    has_few_permissions(&host).await;
    skips_only_harmless_updates(&host).await;
    our_kinds_are_frozen_once_uninstalled(&host, &release).await;
}

async fn our_kinds_are_frozen_once_uninstalled(host: &ApiServer, release: &Release) {
    let is_kept =
        |object: &&Value| object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
    let removed: Vec<_> = release.0.iter().filter(|object| !is_kept(object)).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": removed});
    host.kubectl(&["delete", "--wait=false", "-f-"], &list.to_string()).await.ok();

    let patch = async |patch| {
        let args = [
            "-n=team",
            "patch",
            "guestaddon/network",
            "--type=merge",
            "--dry-run=server",
            "-p",
            patch,
        ];
        host.kubectl(&args, "").await
    };
    eventually("a change of spec to be refused", async || {
        let outcome = patch(r#"{"spec": {"clusterName": "other"}}"#).await;
        outcome.stderr.contains("addons controller is off").then_some(())
    })
    .await;
    patch(r#"{"metadata": {"finalizers": null}}"#).await.ok();
}

async fn has_few_permissions(host: &ApiServer) {
    for (request, expected) in [
        ("patch validatingwebhookconfigurations/k3k-gate", "yes"),
        ("watch secrets/k3k-gate-tls -n gate", "yes"),
        ("patch validatingwebhookconfigurations/other", "no"),
        ("delete mutatingwebhookconfigurations/k3k-gate", "no"),
        ("list secrets -n team", "no"),
        ("watch secrets -n gate", "no"),
        ("update leases/other -n gate", "no"),
        ("delete clusters.k3k.io -n team", "no"),
        ("create pods -n team", "no"),
    ] {
        let args = format!("auth can-i --as {ACCOUNT} {request}");
        let outcome = host.kubectl(&args.split(' ').collect::<Vec<_>>(), "").await;
        assert_eq!(outcome.stdout.trim(), expected, "{request}");
    }
}

async fn skips_only_harmless_updates(host: &ApiServer) {
    let kubectl = async |user: &str, args: &[&str], stdin: &str| {
        let who = ["--as", user, "--as-group=system:masters", "-n=team", "--dry-run=server"];
        host.kubectl(&[&who, args].concat(), stdin).await
    };
    // A refused connection shows that the match conditions chose to call, and did not fail.
    let needs_us = |outcome: &Outcome| {
        let was_called = outcome.stderr.contains("connection refused");
        assert!(outcome.code == 0 || was_called, "{outcome:?}");
        was_called
    };
    let new = "{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: new}}";
    eventually("a create to need us, even by k3k", async || {
        needs_us(&kubectl(K3K, &["create", "-f-"], new).await).then_some(())
    })
    .await;

    let label = "metadata: {labels: {a: b}}";
    let rewrite = "{metadata: {finalizers: null}, spec: {persistence: {}, addons: []}}";
    let port = "metadata: {annotations: {k3k-gate.io/per-server-port: '30001'}}";
    let addon = "spec: {addons: [{secretRef: a, secretNamespace: b}]}";
    for (user, object, patch, expected) in [
        ("tenant", "cluster/live", label, false),
        ("tenant", "cluster/live", port, true),
        ("tenant", "cluster/live", rewrite, true),
        (K3K, "cluster/live", rewrite, false),
        ("tenant", "cluster/leaving", rewrite, false),
        ("tenant", "cluster/leaving", addon, true),
        ("tenant", "cluster/leaving", "spec: {tokenSecretRef: {name: a, namespace: b}}", true),
        ("tenant", "guestaddon/network", label, false),
        (K3K, "guestaddon/network", "spec: {clusterName: other}", true),
    ] {
        let patch = yaml(patch).to_string();
        let outcome = kubectl(user, &["patch", object, "--type=merge", "-p", &patch], "").await;
        assert_eq!(needs_us(&outcome), expected, "{user} on {object}: {patch}");
    }
}
