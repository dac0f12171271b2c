//! What the chart installs, and what `kubectl apply` refuses.

use serde_json::json;

use super::{chart, gate, host, manifest};
use crate::support::{ApiServer, Outcome, k3k_gate, run, until, yaml};

#[tokio::test]
async fn the_chart_has_the_current_crd_only_when_the_controller_is_on() {
    assert_eq!(
        run(k3k_gate(&["crds", "private-access"]), "").await.ok(),
        include_str!("../../../charts/k3k-gate/crds-optional/private-access.yaml"),
        "run: cargo run -- crds private-access > charts/k3k-gate/crds-optional/private-access.yaml"
    );
    let off = json!(chart("").await).to_string();
    assert!(!off.contains("privateaccesses") && !off.contains("private-access"));
    let on = chart("private-access").await;
    let crd = on.iter().find(|object| object["kind"] == "CustomResourceDefinition").unwrap();
    assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
}

#[tokio::test]
async fn gives_a_tenant_nothing_that_they_could_not_read() {
    let host = host().await;
    let gate = gate(&host, "enforcement: warn", &["--only=webhook"]).await;
    gate.register(&host).await;

    needs_each_secret(&host).await;
    keeps_its_cluster(&host).await;
    refuses_reserved_groups_even_to_an_admin(&host).await;
    refuses_bad_values(&host).await;
}

async fn apply_as(user: &str, host: &ApiServer, changes: &str) -> Outcome {
    let user = format!("--as={user}");
    let args = ["apply", "--server-side", "--force-conflicts", "--validate=false", "-f-", &user];
    let admin = (user == "--as=admin").then_some("--as-group=system:masters");
    let args: Vec<_> = args.into_iter().chain(admin).collect();
    host.kubectl(&args, &manifest(changes).to_string()).await
}

/// Lets the tenant write PrivateAccesses, and read only `secrets`.
async fn grant(host: &ApiServer, secrets: &str) {
    let head =
        "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: tenant, namespace: team}";
    host.apply(format!(
        "{{{head}, kind: Role, rules: [
            {{apiGroups: [k3k-gate.io], resources: [privateaccesses], verbs: [get, create, patch]}},
            {{apiGroups: [''], resources: [secrets], verbs: [get], resourceNames: {secrets}}}]}}"
    ))
    .await;
    host.apply(format!(
        "{{{head}, kind: RoleBinding, roleRef: {{kind: Role, name: tenant}}, subjects: [{{kind: User, name: tenant}}]}}"
    ))
    .await;
}

/// Waits, since RBAC takes a moment, until exactly `fields` are refused under `rule`.
async fn refused(user: &str, host: &ApiServer, changes: &str, rule: &str, fields: &[&str]) {
    until(&format!("{rule} for {fields:?}"), async || {
        let outcome = apply_as(user, host, changes).await;
        let is_as_expected = outcome.code != 0
            && outcome.stderr.matches(&format!("[{rule}]")).count() == fields.len()
            && fields.iter().all(|field| outcome.stderr.contains(&format!("{field}: ")));
        if is_as_expected { Ok(()) } else { Err(outcome) }
    })
    .await;
}

async fn needs_each_secret(host: &ApiServer) {
    let separate = "spec: {setupKeySecretRef: {name: setup}}";
    let fields = ["spec.clusterName", "spec.apiKeySecretRef.name", "spec.setupKeySecretRef.name"];
    for (secrets, fields) in [
        ("[unrelated]", &fields[..]),
        ("[k3k-edge-kubeconfig]", &fields[1..]),
        ("[k3k-edge-kubeconfig, netbird]", &fields[2..]),
    ] {
        grant(host, secrets).await;
        refused("tenant", host, separate, "guest-forbidden", fields).await;
    }
    let allowed = apply_as("tenant", host, "{}").await;
    assert!(allowed.code == 0 && allowed.stderr.contains("[cluster-missing]"), "{allowed:?}");

    host.apply(
        "{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: edge, namespace: team}}",
    )
    .await;
    let changed = apply_as("tenant", host, "spec: {replicas: 2}").await;
    assert_eq!((changed.code, &*changed.stderr), (0, ""));

    grant(host, "[netbird]").await;
    let denied =
        ["auth", "can-i", "get", "secret/k3k-edge-kubeconfig", "-n", "team", "--as=tenant"];
    until("the grant to end", async || {
        let outcome = host.kubectl(&denied, "").await;
        if outcome.stdout == "no\n" { Ok(()) } else { Err(outcome) }
    })
    .await;
    let promotion = "spec: {groups: [{name: All, clusterRole: cluster-admin}]}";
    refused("tenant", host, promotion, "guest-forbidden", &fields[..1]).await;
}

async fn keeps_its_cluster(host: &ApiServer) {
    refused("admin", host, "spec: {clusterName: core}", "guest-immutable", &["spec.clusterName"])
        .await;
}

async fn refuses_reserved_groups_even_to_an_admin(host: &ApiServer) {
    let groups = "spec: {groups: [{name: 'system:masters'}, {name: ops}, {name: 'system:nodes'}]}";
    let fields = ["spec.groups[0].name", "spec.groups[2].name"];
    refused("admin", host, groups, "group-reserved", &fields).await;
}

async fn refuses_bad_values(host: &ApiServer) {
    for (spec, field) in [
        ("{clusterName: $(API_KEY)}", "spec.clusterName"),
        ("{apiKeySecretRef: null}", "spec.apiKeySecretRef"),
        ("{apiKeySecretRef: {name: other/netbird}}", "spec.apiKeySecretRef.name"),
        ("{groups: []}", "spec.groups"),
        ("{groups: [{name: ''}]}", "spec.groups[0].name"),
        ("{groups: [{name: ' system:masters'}]}", "spec.groups[0].name"),
        ("{groups: [{name: \"a\\nb\"}]}", "spec.groups[0].name"),
        ("{groups: [{name: a, clusterRole: ../view}]}", "spec.groups[0].clusterRole"),
        ("{replicas: 0}", "spec.replicas"),
    ] {
        let object =
            manifest(&json!({"metadata": {"name": "bad"}, "spec": yaml(spec)}).to_string());
        let error = host.try_apply(object).await.unwrap_err().to_string();
        assert!(error.contains(&format!("{field}: ")), "{spec}: {error}");
    }
}
