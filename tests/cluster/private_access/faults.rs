//! Everything that can be missing or wrong, with no webhook to refuse it first.

use std::path::PathBuf;

use serde_json::json;

use super::{ACCESS, API_KEY, DEPLOYMENT, PROXY, ROLE, SETUP_KEY, VPN, World, gate, manifest};
use crate::support::{ApiServer, CLUSTER};

const SETUP_KEY_KIND: &str = "netbird.io/v1alpha1/SetupKey";
const OPERATORS_SECRET: &str = "team/setup-key-private-access-vpn";
const ACCOUNT: &str = "kube-system/k3k-gate-private-access-vpn";

#[tokio::test]
async fn names_each_fault_and_recovers() {
    let mut world = World::new(&["--service-account-max-token-expiration=2h"]).await;
    let _gate = gate(&world.host, "", &["--only=reconciler"]).await;
    world.host.apply(manifest("spec: {setupKeySecretRef: null}")).await;

    waits_for_the_cluster(&world).await;
    never_grants_a_reserved_group(&world).await;
    names_what_is_wrong_with_a_key(&world).await;
    waits_for_netbirds_operator(&world).await;
    leaves_other_peoples_objects_alone(&world).await;
    gives_up_its_setup_key_for_the_tenants(&world).await;
    follows_the_services_port(&world).await;
    replaces_a_token_that_the_guest_revoked(&world).await;
    names_a_role_that_does_not_exist(&world).await;
    is_not_ready_while_the_guest_refuses_its_users(&world).await;
    outlasts_the_guest(&mut world).await;
}

async fn waits_for_the_cluster(world: &World) {
    world.ready("False/ClusterNotFound").await;
    world.host.apply("{apiVersion: k3k.io/v1beta1, kind: Cluster, metadata: {name: edge, namespace: team}, spec: {mode: shared}}").await;
    world.ready("False/GuestNotProvisioned").await;
}

async fn never_grants_a_reserved_group(world: &World) {
    world.change("{groups: [{name: ops}, {name: 'system:masters'}]}").await;
    world.says("False/GroupReserved", "spec.groups[1].name").await;
    world.host.provision("team/edge", &world.guest).await;
    world.change("{replicas: 2}").await;
    world.ready("False/GroupReserved").await;
    assert_eq!(world.guest.get("v1/ServiceAccount", ACCOUNT).await, None);
    world.change("{groups: [{name: ops}]}").await;
}

async fn names_what_is_wrong_with_a_key(world: &World) {
    world.says("False/SecretNotFound", "Secret netbird").await;
    for (key, value, cause) in [
        ("setup-key", SETUP_KEY, "has no key api-key"),
        ("api-key", "", "is empty"),
        ("api-key", "nbp_key\n", "final newline"),
    ] {
        world.set_secret("team/netbird", key, value).await;
        world.says("False/KeyUnusable", cause).await;
    }
    world.set_secret("team/netbird", "api-key", API_KEY).await;
}

async fn waits_for_netbirds_operator(world: &World) {
    world.ready("False/NetBirdNotInstalled").await;
    world.set_secret(OPERATORS_SECRET, "theirs", "x").await;
    world.says("False/NameTaken", "would overwrite").await;
    let crds = std::env::var_os("OTHER_CRDS").map_or_else(ApiServer::stand_in_crds, PathBuf::from);
    world.host.install_crds(&crds.join("netbird")).await;
    world.host.delete("v1/Secret", OPERATORS_SECRET).await;
    world.nudge().await;

    world.says("False/SetupKeyPending", "an ID").await;
    let key = world.host.get(SETUP_KEY_KIND, PROXY).await.unwrap();
    assert_eq!(
        json!([key["spec"]["ephemeral"], key["spec"]["allowExtraDnsLabels"]]),
        json!([true, true])
    );
    assert_eq!(key["metadata"]["ownerReferences"][0]["kind"], "PrivateAccess");
    world.host.patch_status(SETUP_KEY_KIND, PROXY, "setupKeyID: id").await;
    world.nudge().await;
    world.says("False/SetupKeyPending", "write Secret setup-key-private-access-vpn").await;
    assert_eq!(world.host.get(DEPLOYMENT, PROXY).await, None);
}

async fn leaves_other_peoples_objects_alone(world: &World) {
    world.set_secret(PROXY, "token", "theirs").await;
    world.set_secret(OPERATORS_SECRET, "setup-key", "FROM-THE-OPERATOR").await;
    world.says("False/NameTaken", "secrets/private-access-vpn").await;
    assert_eq!(world.host.secret(PROXY, "token").await.unwrap(), "theirs");

    let theirs = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: private-access-vpn, namespace: team},
        spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: c}]}}}}";
    let theirs = world.host.apply(theirs).await;
    world.host.delete("v1/Secret", PROXY).await;
    world.nudge().await;
    world.says("False/NameTaken", "deployments/private-access-vpn").await;
    assert_eq!(world.host.get(DEPLOYMENT, PROXY).await.unwrap(), theirs);
    world.host.delete(DEPLOYMENT, PROXY).await;
    world.nudge().await;
    world.ready("False/ProxyUnavailable").await;
    world.set_available(2).await;
    world.ready("True/Ready").await;
}

async fn gives_up_its_setup_key_for_the_tenants(world: &World) {
    let old = world.pod().await;
    assert_eq!(old.env["SETUP_KEY"], "FROM-THE-OPERATOR");
    assert_eq!(old.token_life(), 2 * 3600, "the guest's limit is under half of the default");
    world.change("{setupKeySecretRef: {name: netbird, key: setup-key}}").await;
    world.ready("True/Ready").await;
    let new = world.pod().await;
    assert_eq!(new.env["SETUP_KEY"], SETUP_KEY);
    assert_eq!(new.token, old.token, "a token that the guest cut short is not due at once");
    assert_eq!(world.host.get(SETUP_KEY_KIND, PROXY).await, None);
}

async fn follows_the_services_port(world: &World) {
    let old = world.pod().await;
    let ports = "spec: {ports: [{name: k3s-server-port, port: 8443, targetPort: 6443}]}";
    world.host.patch("v1/Service", "team/k3k-edge-service", ports).await;
    let template = world.pod_after(&old).await.template.to_string();
    assert!(template.contains("=https://k3k-edge-service.team:8443"), "{template}");
}

async fn replaces_a_token_that_the_guest_revoked(world: &World) {
    let old = world.pod().await;
    world.guest.delete("v1/ServiceAccount", ACCOUNT).await;
    world.nudge().await;
    let new = world.pod_after(&old).await;
    world.answers(&new, &["ops"], "/api", 200).await;
    world.answers(&old, &["ops"], "/api", 401).await;

    let (unsigned, _) = new.token.rsplit_once('.').unwrap();
    let damaged = format!("{unsigned}.AAAA");
    world.set_secret(PROXY, "token", &damaged).await;
    let mended = world.pod_after(&new).await;
    assert_eq!(mended.forward(&world.guest, &["ops"], "/api").await, 200);
}

async fn names_a_role_that_does_not_exist(world: &World) {
    world.change("{groups: [{name: ops, clusterRole: veiw}]}").await;
    world.says("False/RoleNotFound", "\"veiw\"").await;
    world.change("{groups: [{name: ops, clusterRole: view}]}").await;
    world.ready("True/Ready").await;
}

async fn is_not_ready_while_the_guest_refuses_its_users(world: &World) {
    let (before, role) = (world.pod().await, world.guest.get(ROLE, "system:discovery").await);
    world.guest.patch(ROLE, "system:discovery", "rules: []").await;
    world.answers(&before, &["ops"], "/api", 403).await;
    world.nudge().await;
    world.ready("False/ImpersonationRefused").await;
    world.guest.patch(ROLE, "system:discovery", json!({"rules": role.unwrap()["rules"]})).await;
    world.ready("True/Ready").await;
    assert_eq!(world.pod().await.token, before.token);
}

async fn outlasts_the_guest(world: &mut World) {
    world.host.apply(manifest("metadata: {name: other}")).await;
    world.host.condition(ACCESS, "team/other", "Ready", "False/ProxyUnavailable").await;
    let before = world.pod().await;
    world.guest.stop();
    world.nudge().await;
    world.ready("False/GuestUnavailable").await;
    assert_eq!(world.pod().await.template, before.template);

    world.delete(VPN).await;
    world.host.delete(CLUSTER, "team/edge").await;
    world.host.condition(ACCESS, "team/other", "Ready", "False/ClusterNotFound").await;
    world.delete("team/other").await;
}
