//! What `kubectl apply` of a GuestAddon is told.

use serde_json::json;

use super::{ADDON, addon, chart, start_gate};
use crate::support::{ApiServer, CLUSTER, Outcome, until};

const EVERYTHING: &str = "manifests: [{configMap: plain}, {secret: hidden}],
    secrets: [{from: cloud, to: {namespace: kube-system, name: hcloud}}]";

#[tokio::test]
async fn guards_and_judges_addons() {
    let host = ApiServer::host().await;
    chart::install(&host).await;
    let example = include_str!("../../../examples/addon.yaml");
    host.kubectl(&["apply", "-nteam", "-f-"], example).await.ok();
    host.apply(
        "{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: plain, namespace: team}}",
    )
    .await;
    the_schema_refuses_malformed_specs(&host).await;

    let lenient = start_gate(&host, "enforcement: warn").await;
    lenient.register(&host).await;
    the_guard_holds_even_when_lenient(&host).await;

    let strict = start_gate(&host, "").await;
    strict.register(&host).await;
    refuses_what_cannot_work(&host).await;
}

async fn apply(host: &ApiServer, user: &str, name: &str, spec: &str) -> Outcome {
    let identity = format!("--as={user}");
    let mut args = vec!["apply", "--server-side", "--force-conflicts", "-f-"];
    args.extend((user != "admin").then_some(&*identity));
    host.kubectl(&args, &addon(name, spec).to_string()).await
}

#[track_caller]
fn expect(outcome: &Outcome, code: i32, words: &[&str]) {
    let says_all = words.iter().all(|words| outcome.stderr.contains(words));
    assert!(outcome.code == code && says_all, "{outcome:?}");
}

async fn the_schema_refuses_malformed_specs(host: &ApiServer) {
    for (spec, words) in [
        ("manifests: [{}]", "give either configMap or secret"),
        ("manifests: [{configMap: a, secret: b}]", "give either configMap or secret"),
        ("manifests: [{configMap: other/a}]", "spec.manifests[0].configMap"),
        ("manifests: [{secret: a, namespace: other}]", "field not declared"),
        ("secrets: [{from: a, to: {name: b}}]", "spec.secrets[0].to.namespace"),
        ("provides: csi", "Unsupported value"),
        ("variables: {a-b: c}", "letters, digits and _"),
        ("variables: {POD_CIDR: c}", "a built-in variable cannot be set"),
        ("ciliumIPsec: {namespace: a, keyGeneration: 0}", "spec.ciliumIPsec.keyGeneration"),
    ] {
        let error = host.try_apply(addon("bad", spec)).await.unwrap_err().to_string();
        assert!(error.contains(words), "{spec}: {error}");
    }
}

/// Lets the tenant write add-ons, and `get` these Secrets and ConfigMaps.
async fn grant(host: &ApiServer, names: &[&str]) {
    let metadata = json!({"name": "tenant", "namespace": "team"});
    let rbac = "rbac.authorization.k8s.io/v1";
    host.apply(json!({"apiVersion": rbac, "kind": "Role", "metadata": metadata, "rules": [
        {"apiGroups": ["k3k-gate.io"], "resources": ["guestaddons"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets", "configmaps"], "resourceNames": names, "verbs": ["get"]},
    ]}))
    .await;
    host.apply(json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "tenant"}, "subjects": [{"kind": "User", "name": "tenant"}],
    }))
    .await;
    let last = format!("secrets/{}", names.last().unwrap());
    until("the grant to take effect", async || {
        let outcome =
            host.kubectl(&["auth", "can-i", "get", &last, "-nteam", "--as=tenant"], "").await;
        if outcome.code == 0 { Ok(()) } else { Err(outcome) }
    })
    .await;
}

async fn the_guard_holds_even_when_lenient(host: &ApiServer) {
    grant(host, &["unrelated"]).await;
    let fields = [
        "spec.clusterName",
        "spec.manifests[0].configMap",
        "spec.manifests[1].secret",
        "spec.secrets[0].from",
    ];
    let refused = apply(host, "tenant", "mine", EVERYTHING).await;
    expect(&refused, 1, &fields);
    assert_eq!(refused.stderr.matches("[guest-forbidden]").count(), 4, "{refused:?}");
    // An add-on that the admin made cannot be steered either.
    let rotation = "provides: cni, ciliumIPsec: {namespace: kube-system, keyGeneration: 2}";
    expect(&apply(host, "tenant", "network", rotation).await, 1, &["[guest-forbidden]"]);

    grant(host, &["k3k-edge-kubeconfig", "k3k-plain-kubeconfig", "plain", "hidden", "cloud"]).await;
    expect(&apply(host, "tenant", "mine", EVERYTHING).await, 0, &[]);
    let further = EVERYTHING.replace("from: cloud", "from: k3k-edge-token");
    expect(&apply(host, "tenant", "mine", &further).await, 1, &[fields[3], "[guest-forbidden]"]);
    expect(&apply(host, "tenant", "mine", "clusterName: plain").await, 1, &["[guest-immutable]"]);

    let lenient =
        apply(host, "tenant", "unflagged", "clusterName: plain, provides: cloud-controller");
    expect(&lenient.await, 0, &["Warning", "[addon-flags]"]);
}

async fn refuses_what_cannot_work(host: &ApiServer) {
    let admin = async |name, spec| apply(host, "admin", name, spec).await;
    expect(&admin("second", "provides: cni").await, 1, &[r#""network""#, "[addon-conflict]"]);
    expect(&admin("mine", "provides: cni").await, 1, &["[addon-conflict]"]);
    assert_eq!(admin("network", "provides: cni, alsoPrune: [cni]").await.stderr, "");

    let plain_cni = "clusterName: plain, provides: cni";
    let both = "--flannel-backend=none and --disable-network-policy";
    expect(&admin("plain-cni", plain_cni).await, 1, &[both, "[addon-flags]"]);
    let cloud = admin("cloud", "provides: cloud-controller").await;
    expect(&cloud, 1, &["--disable-cloud-controller", "[addon-flags]"]);
    host.patch(CLUSTER, "team/plain", "spec: {serverArgs: [--flannel-backend=none]}").await;
    expect(&admin("plain-cni", plain_cni).await, 0, &["Warning", "--disable-network-policy"]);

    // A fault that is already stored does not block another edit.
    host.patch(ADDON, "team/unflagged", "spec: {variables: {A: b}}").await;
    let early = admin("early", "clusterName: nowhere, provides: cni").await;
    expect(&early, 0, &["Warning", "[cluster-missing]"]);
}
