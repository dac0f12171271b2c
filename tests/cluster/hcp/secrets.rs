//! The Secrets that we read and write: kubeconfig, config, tokens and registration.

use super::*;
use crate::support::{SERVER_TOKEN, yaml};

const READY: &str = "RegistrationReady";
const KUBECONFIG: &str = "team/k3k-edge-kubeconfig";

#[tokio::test]
async fn trusts_no_secret_and_overwrites_none() {
    let site = Site::new().await;
    site.host.create_cluster("edge", ON_NODE_PORT, &site.guest).await;
    let theirs = "{apiVersion: v1, kind: Secret, metadata: {name: k3k-edge-registration, namespace: team}, stringData: {command: theirs}}";
    let theirs = site.host.apply(theirs).await;
    let gate = site.reconciler("").await;

    site.condition(READY, "False/NameTaken").await;
    assert_eq!(site.host.get(SECRET, REGISTRATION).await, Some(theirs));
    assert_eq!(site.tokens().await, [""; 0]);
    assert_eq!(site.cli(&["join", "edge"]).await.stdout, "");
    keeps_the_token_out_of_a_policys_refusal(&site, &gate).await;

    refuses_a_kubeconfig_that_runs_a_program(&site).await;
    takes_new_credentials_when_the_old_are_refused(&site).await;
    for mode in ["shared", "virtual"] {
        compares_and_recreates_config(&site, mode).await;
    }
    expects_no_service_range_where_k3k_found_none(&site).await;
    names_the_rules_that_a_stored_cluster_breaks(&site).await;
    site.kill(gate).await;
    renews_with_an_overlap(&site).await;
    hands_out_the_server_token_only_on_request(&site).await;
}

async fn keeps_the_token_out_of_a_policys_refusal(site: &Site, gate: &Gate) {
    let admission = "admissionregistration.k8s.io/v1";
    site.host
        .apply(json!({
            "apiVersion": admission, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "quote"},
            "spec": {
                "matchConstraints": {"resourceRules": [
                    {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]},
                ]},
                "validations": [{"expression": "false", "messageExpression": "'found ' + object.data.token"}],
            },
        }))
        .await;
    let kind = "ValidatingAdmissionPolicyBinding";
    let spec = json!({"policyName": "quote", "validationActions": ["Deny"]});
    site.host.apply(json!({"apiVersion": admission, "kind": kind, "metadata": {"name": "quote"}, "spec": spec})).await;
    let probe = ["create", "secret", "generic", "probe", "--dry-run=server"];
    let is_in_force = async || (site.host.kubectl(&probe, "").await.code != 0).then_some(());
    eventually("the policy to be in force", is_in_force).await;

    site.host.delete(SECRET, REGISTRATION).await;
    site.condition(READY, "False/HostRefused").await;
    assert_has(&gate.process.log(), "found ***");
    site.host.delete(&format!("{admission}/{kind}"), "quote").await;
    site.condition(READY, "True/Ready").await;
    assert_eq!(site.tokens().await, [bare(&site.token_after("").await)]);
}

async fn refuses_a_kubeconfig_that_runs_a_program(site: &Site) {
    let trace = site.host.path("was-run");
    let mut kubeconfig = site.guest.new_admin_kubeconfig();
    kubeconfig["users"][0]["user"] = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]}});
    site.set_secret(KUBECONFIG, "kubeconfig.yaml", kubeconfig).await;
    site.nudge().await;
    assert_has(&site.condition(READY, "False/KubeconfigRefused").await, "sets exec");
    assert!(!trace.exists());
}

async fn takes_new_credentials_when_the_old_are_refused(site: &Site) {
    // Another spelling of the server, so that the working connection is not kept.
    let respelled = |mut kubeconfig: Value| {
        kubeconfig["clusters"][0]["cluster"]["server"] =
            format!("https://127.0.0.1:{}/", site.guest.port).into();
        kubeconfig
    };
    let mut refused = respelled(site.guest.new_admin_kubeconfig());
    refused["users"][0]["user"] = json!({"token": "expired"});
    site.set_secret(KUBECONFIG, "kubeconfig.yaml", refused).await;
    assert_has(&site.condition(READY, "False/GuestUnavailable").await, "401");
    site.set_secret(KUBECONFIG, "kubeconfig.yaml", respelled(site.guest.new_admin_kubeconfig()))
        .await;
    site.condition(READY, "True/Ready").await;
}

async fn compares_and_recreates_config(site: &Site, mode: &str) {
    let cluster = format!("team/{mode}");
    let [first, joining] =
        ["init-server", "server"].map(|kind| format!("team/k3k-{mode}-{kind}-config"));
    site.host.create_cluster(mode, &format!("{{mode: {mode}}}"), &site.guest).await;
    site.host.condition(CLUSTER, &cluster, "ConfigInSync", "True/InSync").await;
    let config =
        async |secret: &str| site.host.secret(secret, "config.yaml").await.map(|text| yaml(&text));

    let (original, mut edited) = (config(&joining).await, config(&first).await.unwrap());
    edited["token"] = "edited-by-hand".into();
    site.set_secret(&first, "config.yaml", &edited).await;
    site.host.delete(SECRET, &joining).await;
    site.host.patch(CLUSTER, &cluster, "metadata: {labels: {nudge: a}}").await;
    let message = site.host.condition(CLUSTER, &cluster, "ConfigInSync", "False/OutOfSync").await;
    assert_eq!(
        message,
        format!("Secret k3k-{mode}-init-server-config differs from the spec in token")
    );
    assert_eq!(Some(eventually("the Secret", async || config(&joining).await).await), original);
    assert_eq!(config(&first).await, Some(edited));

    let conditions = &site.host.get(CLUSTER, &cluster).await.unwrap()["status"]["conditions"];
    assert_eq!(
        conditions.as_array().unwrap().len(),
        2,
        "only hcp has endpoints and a registration"
    );
}

async fn expects_no_service_range_where_k3k_found_none(site: &Site) {
    site.host.provision("team/shared", &site.guest).await;
    for secret in ["team/k3k-shared-init-server-config", "team/k3k-shared-server-config"] {
        let mut config = yaml(&site.host.secret(secret, "config.yaml").await.unwrap());
        config.as_object_mut().unwrap().remove("service-cidr");
        site.set_secret(secret, "config.yaml", config).await;
    }
    let nothing_found = "{serviceCIDR: null, conditions: null}";
    site.host.patch_status(CLUSTER, "team/shared", nothing_found).await;
    site.host.condition(CLUSTER, "team/shared", "ConfigInSync", "True/InSync").await;
}

async fn names_the_rules_that_a_stored_cluster_breaks(site: &Site) {
    site.host.patch(CLUSTER, "team/virtual", "spec: {tlsSANs: ['https://me:s3cret@a.b']}").await;
    let message = site.host.condition(CLUSTER, "team/virtual", "SpecValid", "False/Invalid").await;
    assert_eq!(message, "spec.tlsSANs[0] [san-invalid]; k3k-gate audit gives the fixes");
}

async fn renews_with_an_overlap(site: &Site) {
    let daily = site.token_after("").await;
    let gate = site.reconciler("registration: {ttl: 8s}").await;
    let first = site.token_after(&daily).await;
    let second = site.token_after(&first).await;
    site.kill(gate).await;
    let mut expected = [bare(&first), bare(&second)];
    expected.sort_unstable();
    assert_eq!(site.tokens().await, expected);

    // Nothing deletes it now, so only its expiry can end it.
    let is_refused = async || site.guest.user_of(&second).await.is_none().then_some(());
    eventually("the token to expire", is_refused).await;
    assert_eq!(site.tokens().await, expected);
    let join = site.cli(&["join", "edge"]).await;
    assert_eq!((join.code, join.stdout.as_str()), (1, ""));
    assert_has(&join.stderr, "the token expired");
}

async fn hands_out_the_server_token_only_on_request(site: &Site) {
    let expired = site.token_after("").await;
    let _gate = site.reconciler("registration: {token: server}").await;
    let generated = site.token_after(&expired).await;
    assert_eq!(bare(&generated), format!("server:{SERVER_TOKEN}"));
    assert_eq!(site.host.secret(REGISTRATION, "expires").await, None);
    assert_eq!(site.tokens().await, [""; 0]);

    for namespace in ["team", "default"] {
        let metadata = json!({"name": "chosen", "namespace": namespace});
        site.host.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": namespace}})).await;
    }
    site.change("{tokenSecretRef: {name: chosen, namespace: team}}").await;
    assert_eq!(bare(&site.token_after(&generated).await), "server:team");
    site.change("{tokenSecretRef: {namespace: default}}").await;
    assert_has(&site.condition(READY, "False/ServerTokenUnusable").await, "another namespace");
}
