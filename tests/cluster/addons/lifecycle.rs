//! Apply, no-op, change, drift, and a guest that goes away.

use serde_json::{Value, json};

use super::{
    ADDON, CONFIG_MAP, OCTOPUS_CRD, SECRET, World, documents, gone, map, namespace, object,
};
use crate::support::{CLUSTER, Traffic};

const DAEMON_SET: &str = "apps/v1/DaemonSet";
const SCRIPT: &str = r#"cp ${BIN_PATH}/a "${DEST:-/opt}" $HOME"#;
const HOSTILE: &str = "a\"\n---\nkind: Pod\nb: {c: ${POD_CIDR}}";

/// It has values that the API server respells, defaults or drops.
const AGENT: &str = r#"
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: net, creationTimestamp: null, annotations: }
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      hostPID: false
      nodeSelector: {os: linux}
      tolerations: [{operator: Exists, effect: NoSchedule}]
      containers:
      - name: agent
        image: agent:1
        resources: {requests: {cpu: 0.5}}
        command: ['cp ${BIN_PATH}/a "${DEST:-/opt}" $HOME']
        args:
        - ${POD_CIDR} ${SERVICE_CIDR} ${CLUSTER_DNS} ${API_HOST} ${CLUSTER_NAME}
        - ${API_PORT}
        - ${NOTE}
"#;

/// Everything comes before what it depends on.
fn bundle(agent: &str) -> String {
    let octopus = "apiVersion: net.test/v1\nkind: Octopus\nmetadata: {name: pool}\nspec: {cidr: '${POD_CIDR}'}";
    let secret = object("Secret", "net/inline", "key", "value");
    documents(&[
        &octopus,
        &agent,
        &secret,
        &map("net/settings", "a"),
        &OCTOPUS_CRD,
        &namespace("net"),
    ])
}

#[tokio::test]
async fn keeps_a_bundle_applied() {
    let mut world = World::start().await;
    applies_in_order_with_variables(&world).await;
    writes_nothing_at_rest(&mut world).await;
    follows_the_config_map(&world).await;
    repairs_drift_unprompted(&world).await;
}

async fn applies_in_order_with_variables(world: &World) {
    world.bundle("cni", &bundle(AGENT)).await;
    let spec = format!("manifests: [{{configMap: cni}}], variables: {}", json!({"NOTE": HOSTILE}));
    world.addon("network", &spec).await;
    assert_eq!(world.ready("network", "True/Applied").await, "objects applied: 6");

    let agent = world.guest.get(DAEMON_SET, "net/agent").await.unwrap();
    let container = &agent["spec"]["template"]["spec"]["containers"][0];
    let built_in = "10.52.0.0/16 10.53.0.0/16 10.53.0.10 192.0.2.1 edge";
    assert_eq!(container["args"], json!([built_in, "30443", HOSTILE]));
    assert_eq!(container["command"], json!([SCRIPT]));
    let octopus = world.guest.raw("/apis/net.test/v1/octopi/pool").await.unwrap();
    assert!(octopus.contains(r#""cidr":"10.52.0.0/16""#), "{octopus}");
    assert_eq!(world.guest.secret("net/inline", "key").await.unwrap(), "value");

    let status = world.status("network").await;
    assert_eq!(status["hash"].as_str().unwrap().len(), 64);
    let last =
        json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "namespace": "net", "name": "agent"});
    assert_eq!((&status["inventory"][5], &status["inventory"][6]), (&last, &Value::Null));
    let events = world.host.list("events.k8s.io/v1/Event", "team").await;
    let mut ours = events.iter().filter(|event| event["regarding"]["kind"] == "GuestAddon");
    assert!(ours.all(|event| event["type"] == "Normal"), "the first pass failed: {events:?}");
}

async fn writes_nothing_at_rest(world: &mut World) {
    let traffic = Traffic::default();
    let kubeconfig = traffic.proxy(&world.guest, &[]).await.to_string();
    let secret = object("Secret", "team/k3k-edge-kubeconfig", "kubeconfig.yaml", &kubeconfig);
    world.host.apply(secret).await;
    // Someone else's field is no drift.
    world.guest.patch(DAEMON_SET, "net/agent", "metadata: {labels: {theirs: x}}").await;
    world.nudge("network").await;
    let is_ours = |call: &&String| call.contains("/net/") || call.contains("octopi");
    assert!(traffic.record().calls.iter().any(|call| is_ours(&call)));
    assert_eq!(traffic.record().writes.iter().find(is_ours), None);
    world.host.provision("team/edge", &world.guest).await;

    let snapshot = async |world: &World| {
        let mut all = vec![world.status("network").await];
        for kind in [DAEMON_SET, CONFIG_MAP, SECRET] {
            all.extend(world.guest.list(kind, "net").await);
        }
        all
    };
    let before = snapshot(world).await;
    world.restart_gate().await;
    world.nudge("network").await;
    assert_eq!(snapshot(world).await, before);
}

async fn follows_the_config_map(world: &World) {
    let hash = world.status("network").await["hash"].clone();
    // The only change is a field that leaves an item of an atomic list.
    world.bundle("cni", &bundle(&AGENT.replace(", effect: NoSchedule", ""))).await;
    let tolerations = json!([{"operator": "Exists"}]);
    world.guest_has(DAEMON_SET, "net/agent", "/spec/template/spec/tolerations", tolerations).await;
    world.nudge("network").await;
    assert_ne!(world.status("network").await["hash"], hash);
}

async fn repairs_drift_unprompted(world: &World) {
    let narrowed = "spec: {template: {spec: {nodeSelector: {never: x}}}}";
    world.guest.patch(DAEMON_SET, "net/agent", narrowed).await;
    world.guest.patch(SECRET, "net/inline", "data: {key: null}").await;
    world.guest.delete(CONFIG_MAP, "net/settings").await;
    let selector = "/spec/template/spec/nodeSelector";
    world.guest_has(DAEMON_SET, "net/agent", selector, json!({"os": "linux"})).await;
    world.guest_has(SECRET, "net/inline", "/data/key", json!("dmFsdWU=")).await;
    world.guest_has(CONFIG_MAP, "net/settings", "/data/key", json!("a")).await;
    world.guest_has(DAEMON_SET, "net/agent", "/metadata/labels/theirs", json!("x")).await;
}

#[tokio::test]
async fn outlasts_its_guest() {
    let mut world = World::start().await;
    for name in ["first", "second"] {
        world.bundle(name, &map(&format!("default/{name}"), "a")).await;
        world.addon(name, &format!("manifests: [{{configMap: {name}}}]")).await;
        world.ready(name, "True/Applied").await;
    }

    // What changes while the guest is down is applied when it is back.
    world.guest.stop();
    world.bundle("first", &map("default/renamed", "b")).await;
    world.ready("first", "False/GuestUnavailable").await;
    assert_eq!(world.status("first").await["inventory"][0]["name"], "first");
    world.guest.resume().await;
    world.ready("first", "True/Applied").await;
    assert!(world.guest.get(CONFIG_MAP, "default/renamed").await.is_some());
    assert_eq!(world.guest.get(CONFIG_MAP, "default/first").await, None);

    // A deletion waits neither for a guest that stays down, nor for a Cluster that is gone.
    world.guest.stop();
    world.host.delete(ADDON, "team/first").await;
    gone(&world.host, ADDON, "team/first").await;
    world.host.delete(CLUSTER, "team/edge").await;
    world.ready("second", "False/ClusterNotFound").await;
    world.host.delete(ADDON, "team/second").await;
    gone(&world.host, ADDON, "team/second").await;
}
