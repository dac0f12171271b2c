//! One PrivateAccess, from creation to deletion.

use base64::prelude::*;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P384_SHA384_FIXED_SIGNING, EcdsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::{ACCESS, API_KEY, DEPLOYMENT, PROXY, Pod, ROLE, SETUP_KEY, VPN, World, gate, manifest};
use crate::support::{ApiServer, Gate, eventually, until};

const SETTINGS: &str = "privateAccess: {image: 'mirror.test/proxy:v1', managementUrl: 'https://netbird.test', tokenTtl: 6h}";
const MESH_NAME: &str = "edge-team-121ec6ee";
const BUDGET: &str = "policy/v1/PodDisruptionBudget";
const BINDING: &str = "rbac.authorization.k8s.io/v1/ClusterRoleBinding";
const IN_GUEST: &str = "k3k-gate-private-access-vpn";
/// Open to anyone who is let through.
const DISCOVERY: &str = "/api";
const SECRETS: &str = "/api/v1/secrets";

#[tokio::test]
async fn lets_listed_groups_in_renews_and_revokes() {
    let world = World::new(&[]).await;
    let gate = gate(&world.host, SETTINGS, &[]).await;
    gate.register(&world.host).await;
    world.host.create_cluster("edge", "{mode: virtual}", &world.guest).await;
    world.host.apply(manifest("{}")).await;
    world.set_secret("team/netbird", "api-key", API_KEY).await;
    world.set_secret("team/netbird", "setup-key", SETUP_KEY).await;

    is_ready_only_with_an_available_pod(&world).await;
    let first = world.pod().await;
    runs_a_hardened_pod_aimed_at_the_clusters_service(&world, &first).await;
    lets_in_only_the_listed_groups(&world, &first).await;
    writes_nothing_at_rest(&world, &gate).await;
    follows_the_spec_and_repairs_drift(&world, &first).await;
    rolls_when_a_key_changes(&world).await;
    let (old, renewed) = renews_at_half_life_and_cuts_nobody_off(&world).await;
    keeps_secrets_to_itself(&world, &gate, &[&first, &renewed]).await;
    deletion_revokes_every_token_and_nobody_elses(&world, &[&first, &old, &renewed]).await;
}

async fn is_ready_only_with_an_available_pod(world: &World) {
    world.ready("False/ProxyUnavailable").await;
    world.set_available(1).await;
    let message = world.ready("True/Ready").await;
    assert!(message.ends_with(&format!("write-kubeconfig {MESH_NAME}")), "{message}");
    let table = world.host.kubectl(&["get", "privateaccesses", "-n", "team"], "").await.ok();
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().take(5).collect();
    assert_eq!(row, ["vpn", "edge", MESH_NAME, "True", "Ready"]);

    let stuck =
        "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]";
    world.host.patch_status(DEPLOYMENT, PROXY, stuck).await;
    world.ready("False/RolloutStuck").await;
    world.host.patch_status(DEPLOYMENT, PROXY, "conditions: []").await;
    world.ready("True/Ready").await;
}

async fn runs_a_hardened_pod_aimed_at_the_clusters_service(world: &World, pod: &Pod) {
    let (host, spec) = (&world.host, &pod.template["spec"]);
    let args = json!([
        "--api-key=$(API_KEY)",
        "--setup-key=$(SETUP_KEY)",
        "--instance-name=$(POD_NAME)",
        format!("--cluster-name={MESH_NAME}"),
        "--kubernetes-api-server=https://k3k-edge-service.team:443",
        "--management-url=https://netbird.test",
    ]);
    assert_eq!(spec["containers"][0]["args"], args);
    assert_eq!(spec["containers"][0]["image"], "mirror.test/proxy:v1");
    assert_eq!(json!(pod.env), json!({"API_KEY": API_KEY, "SETUP_KEY": SETUP_KEY}));
    assert_eq!(pod.token_life(), 6 * 3600);
    assert_eq!(spec["automountServiceAccountToken"], false);
    assert_eq!(spec["topologySpreadConstraints"][0]["topologyKey"], "kubernetes.io/hostname");
    let service = host.get("v1/Service", "team/k3k-edge-service").await.unwrap();
    let alias = json!({"ip": service["spec"]["clusterIP"], "hostnames": ["k3k-edge-service.team"]});
    assert_eq!(spec["hostAliases"], json!([alias]));

    assert_eq!(host.get(DEPLOYMENT, PROXY).await.unwrap()["spec"]["replicas"], 3);
    let budget = host.get(BUDGET, PROXY).await.unwrap();
    assert_eq!(budget["spec"]["selector"]["matchLabels"], pod.template["metadata"]["labels"]);
    let uid = &host.get(ACCESS, VPN).await.unwrap()["metadata"]["uid"];
    for kind in ["v1/Secret", DEPLOYMENT, BUDGET] {
        let object = host.get(kind, PROXY).await.unwrap();
        assert_eq!(object["metadata"]["ownerReferences"][0]["uid"], *uid, "{kind}");
    }

    let labels = "{pod-security.kubernetes.io/enforce: restricted}";
    host.apply(format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: strict, labels: {labels}}}}}"
    ))
    .await;
    let metadata = json!({"name": "proxy", "namespace": "strict"});
    let hardened = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    let mut lax = hardened.clone();
    lax["spec"]["securityContext"] = json!({});
    let refusal = host.try_apply(lax).await.unwrap_err().to_string();
    assert!(refusal.contains("violates PodSecurity"), "{refusal}");
    host.apply(hardened).await;
}

async fn lets_in_only_the_listed_groups(world: &World, pod: &Pod) {
    for (groups, path, expected) in [
        (&["ops"][..], SECRETS, 200),
        (&["All", "ops"], SECRETS, 200),
        (&["All"], DISCOVERY, 200),
        (&["All"], SECRETS, 403),
        (&["All", "developers"], SECRETS, 403),
        (&["sales"], DISCOVERY, 403),
        (&["ops", "sales"], DISCOVERY, 403),
        (&["system:masters"], DISCOVERY, 403),
    ] {
        assert_eq!(pod.forward(&world.guest, groups, path).await, expected, "{groups:?} {path}");
    }
}

async fn writes_nothing_at_rest(world: &World, gate: &Gate) {
    let writes = async || {
        let ours =
            ["secrets", "deployments", "poddisruptionbudgets", "serviceaccounts", "clusterrole"];
        let mut lines = Vec::new();
        for server in [&world.host, &world.guest] {
            let metrics = server.raw("/metrics").await.unwrap();
            let is_write = |line: &&str| {
                line.starts_with("apiserver_request_total{")
                    && ours.iter().any(|resource| line.contains(&format!("resource=\"{resource}")))
                    && ["APPLY", "POST", "PUT", "DELETE"].iter().any(|verb| line.contains(verb))
            };
            lines.extend(metrics.lines().filter(is_write).map(str::to_owned));
        }
        lines
    };
    let passes =
        async || gate.metric("k3k_gate_reconciles_total{controller=\"private-access\"").await;
    let before = writes().await;
    assert!(before.iter().any(|line| line.contains("deployments")), "{before:?}");
    // The first may have been under way already.
    for _ in 0..2 {
        let count = passes().await;
        world.nudge().await;
        eventually("a pass", async || (passes().await > count).then_some(())).await;
    }
    assert_eq!(writes().await, before);
}

async fn follows_the_spec_and_repairs_drift(world: &World, pod: &Pod) {
    let groups = "[{name: ops}, {name: 'Équipe $(API_KEY)', clusterRole: cluster-admin}]";
    world.change(&format!("{{replicas: 2, groups: {groups}}}")).await;
    world.answers(pod, &["Équipe $(API_KEY)"], SECRETS, 200).await;
    world.answers(pod, &["ops"], SECRETS, 403).await;
    world.answers(pod, &["All"], DISCOVERY, 403).await;
    world.ready("True/Ready").await;
    assert_eq!(world.guest.get(BINDING, &format!("{IN_GUEST}:view")).await, None);
    assert_eq!(world.host.get(DEPLOYMENT, PROXY).await.unwrap()["spec"]["replicas"], 2);
    assert_eq!(world.pod().await.template, pod.template, "groups are no reason to roll");

    let rules = world.guest.get(ROLE, IN_GUEST).await.unwrap()["rules"].clone();
    let widened = "rules: [{apiGroups: [''], resources: [users, groups], verbs: [impersonate]}]";
    world.guest.patch(ROLE, IN_GUEST, widened).await;
    world.host.delete(DEPLOYMENT, PROXY).await;
    world.ready("False/ProxyUnavailable").await;
    until("the role to be narrowed again", async || {
        let role = world.guest.get(ROLE, IN_GUEST).await.unwrap();
        if role["rules"] == rules { Ok(()) } else { Err(role) }
    })
    .await;
    assert_eq!(world.pod().await.template, pod.template);
}

async fn rolls_when_a_key_changes(world: &World) {
    for (key, variable) in [("api-key", "API_KEY"), ("setup-key", "SETUP_KEY")] {
        let old = world.pod().await;
        world.set_secret("team/netbird", key, "rotated-key").await;
        let new = world.pod_after(&old).await;
        assert_eq!((&*new.env[variable], &new.token), ("rotated-key", &old.token));
    }
}

async fn renews_at_half_life_and_cuts_nobody_off(world: &World) -> (Pod, Pod) {
    let mut old = world.pod().await;
    let half_life = jiff::Timestamp::now().as_second() + 3;
    old.token = backdated(&old, &world.guest, half_life);
    world.set_secret(PROXY, "token", &old.token).await;
    let renewed = eventually("a renewal", async || {
        Some(world.pod().await).filter(|pod| pod.token != old.token && pod.template != old.template)
    })
    .await;
    assert!(renewed.claims()["iat"].as_i64().unwrap() >= half_life);
    for pod in [&old, &renewed] {
        assert_eq!(pod.forward(&world.guest, &["ops"], DISCOVERY).await, 200);
    }
    (old, renewed)
}

/// The pod's token as the guest would have issued it hours ago. No token lives under ten minutes.
fn backdated(pod: &Pod, guest: &ApiServer, half_life: i64) -> String {
    let (mut claims, half) = (pod.claims(), pod.token_life() / 2);
    let times = json!({"iat": half_life - half, "nbf": half_life - half, "exp": half_life + half});
    json_patch::merge(&mut claims, &times);
    let header = pod.token.split('.').next().unwrap();
    let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
    let der = PrivatePkcs8KeyDer::from_pem_file(guest.path("accounts.key")).unwrap();
    let random = SystemRandom::new();
    let key =
        EcdsaKeyPair::from_pkcs8(&ECDSA_P384_SHA384_FIXED_SIGNING, der.secret_pkcs8_der(), &random);
    let signature = key.unwrap().sign(&random, signed.as_bytes()).unwrap();
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature))
}

async fn keeps_secrets_to_itself(world: &World, gate: &Gate, pods: &[&Pod]) {
    let mut shown = gate.process.log();
    for kind in [ACCESS, DEPLOYMENT, "events.k8s.io/v1/Event"] {
        shown += &json!(world.host.list(kind, "team").await).to_string();
    }
    for secret in pods.iter().flat_map(|pod| pod.env.values().chain([&pod.token])) {
        assert!(!shown.contains(secret), "{secret}");
    }
}

async fn deletion_revokes_every_token_and_nobody_elses(world: &World, pods: &[&Pod]) {
    world.host.apply(manifest("metadata: {name: other}")).await;
    world.host.condition(ACCESS, "team/other", "Ready", "False/ProxyUnavailable").await;
    let deployment = world.host.get(DEPLOYMENT, "team/private-access-other").await.unwrap();
    let other = Pod::start(&world.host, deployment).await;

    world.delete(VPN).await;
    for pod in pods {
        world.answers(pod, &["ops"], DISCOVERY, 401).await;
    }
    assert_eq!(other.forward(&world.guest, &["ops"], SECRETS).await, 200);
    for kind in ["v1/ServiceAccount", ROLE, BINDING] {
        let mut left = world.guest.list(kind, "").await;
        left.retain(|object: &Value| {
            object["metadata"]["name"].as_str().unwrap().starts_with(IN_GUEST)
        });
        assert!(left.is_empty(), "{left:?}");
    }
}
