//! The CRDs, the chart, and the guard.

use super::*;
use crate::support::release::ACCOUNT;
use crate::support::{Outcome, k3k_gate, run};

#[tokio::test]
async fn the_chart_has_the_current_crds_and_only_when_asked() {
    let printed = run(k3k_gate(&["crds", "cluster-api"]), "").await.ok();
    let stored = include_str!("../../../charts/k3k-gate/crds-optional/cluster-api.yaml");
    assert!(printed == stored, "run `k3k-gate crds cluster-api` into crds-optional/");

    let on = Release::render(VALUES).await.0;
    let metadata = |wanted| &on.iter().find(|object| name(object) == wanted).unwrap()["metadata"];
    for crd in ["hostedcontrolplanes.k3k-gate.io", "workerpools.k3k-gate.io"] {
        assert_eq!(metadata(crd)["annotations"]["helm.sh/resource-policy"], "keep");
    }
    let labels = &metadata("hostedcontrolplanes.k3k-gate.io")["labels"];
    assert_eq!(labels["cluster.x-k8s.io/v1beta2"], "v1alpha1");
    let labels = &metadata("k3k-gate-cluster-api-manager")["labels"];
    assert_eq!(labels["cluster.x-k8s.io/aggregate-to-manager"], "true");
    assert!(!json!(Release::render("").await.0).to_string().contains("x-k8s.io"));
}

#[track_caller]
fn assert_says(outcome: Outcome, code: i32, part: &str) {
    assert!(outcome.code == code && outcome.stderr.contains(part), "{part}: {outcome:?}");
}

async fn apply_as(host: &ApiServer, user: &str, kind: &str, changes: &str) -> Outcome {
    let user = if user == "admin" { vec![] } else { vec!["--as", user] };
    host.kubectl(&[&["apply", "-f-"], &*user].concat(), &example(kind, changes).to_string()).await
}

async fn let_tenant(host: &ApiServer, role: &str, rule: &str) {
    let head = |kind| {
        format!(
            "apiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata: {{name: {role}, namespace: team}}"
        )
    };
    host.apply(format!("{}\nrules: [{rule}]", head("Role"))).await;
    let binding = format!(
        "roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: {role}}}\nsubjects: [{{kind: User, name: tenant}}]"
    );
    host.apply(format!("{}\n{binding}", head("RoleBinding"))).await;
}

#[tokio::test]
async fn the_guard_and_the_schemas_refuse() {
    const PLANE: &str = "HostedControlPlane";
    const POOL: &str = "WorkerPool";
    let host = host().await;
    let gate = gate(&host, "enforcement: warn", &["--only=webhook"]).await;
    guard(&host, &gate).await;
    let outcome = host.kubectl(&["auth", "can-i", "list", "secrets", "--as", ACCOUNT], "").await;
    assert_eq!(outcome.stdout, "no\n");
    let_tenant(&host, "kinds", "{apiGroups: [k3k-gate.io], resources: ['*'], verbs: ['*']}").await;
    let tenant = async |kind, changes| apply_as(&host, "tenant", kind, changes).await;
    let admin = async |kind, changes| apply_as(&host, "admin", kind, changes).await;

    // An admin may apply everything in any order.
    assert_says(admin(POOL, "metadata: {name: early}").await, 0, "[cluster-missing]");
    assert_says(
        admin(PLANE, "{metadata: {name: core}, spec: {clusterName: core}}").await,
        0,
        "[cluster-missing]",
    );
    host.apply(
        "{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: edge, namespace: team}}",
    )
    .await;
    assert_says(tenant(PLANE, "{}").await, 1, "[guest-forbidden]");

    let rule = "{apiGroups: [''], resources: [secrets], resourceNames: [k3k-edge-kubeconfig], verbs: [get]}";
    let_tenant(&host, "edge", rule).await;
    assert_says(tenant(POOL, "{}").await, 1, "any of the namespace's secrets");
    let allowed = async || Some(tenant(PLANE, "{}").await).filter(|outcome| outcome.code == 0);
    assert_eq!(eventually("the grant to count", allowed).await.stderr, "");
    for to_core in ["spec: {controlPlaneName: core}", "spec: {clusterName: core}"] {
        let outcome = tenant(POOL, to_core).await;
        assert!(outcome.stderr.contains("k3k-core-kubeconfig"), "{outcome:?}");
        assert_says(outcome, 1, "[guest-forbidden]");
    }
    tenant(POOL, "{}").await.ok();

    for (kind, changes, expected) in [
        (PLANE, "spec: {clusterName: core}", "[guest-immutable]"),
        (POOL, "spec: {controlPlaneName: core}", "[guest-immutable]"),
        (PLANE, "spec: {capiClusterName: mine}", "capiClusterName is immutable"),
        (PLANE, "{metadata: {name: a}, spec: {capiClusterName: k3k-core}}", "one of k3k's Secrets"),
        (PLANE, "{metadata: {name: a}, spec: {clusterName: k3k-core}}", "one of k3k's Secrets"),
        (PLANE, "spec: {providerID: '{% raw %}'}", "spec.providerID"),
        (PLANE, r#"spec: {agentArgs: ["a\nb"]}"#, "spec.agentArgs[0]"),
        (POOL, "spec: {replicas: -1}", "spec.replicas"),
        (POOL, "spec: {infrastructureRef: {apiGroup: apps}}", "spec.infrastructureRef.apiGroup"),
        (POOL, "{metadata: {name: a}, spec: {infrastructureRef: {kind: Secret}}}", "Template$"),
        (POOL, "spec: {infrastructureRef: {kind: OtherTemplate}}", "kind is immutable"),
        (POOL, "spec: {machineLabels: {cluster.x-k8s.io/control-plane: ''}}", "Cluster API's own"),
        (POOL, "spec: {machineAnnotations: {'a b': c}}", "optional DNS prefix"),
        (POOL, &format!("metadata: {{name: {}}}", "a".repeat(51)), "at most 50 characters"),
    ] {
        assert_says(apply_as(&host, "admin", kind, changes).await, 1, expected);
    }
}
