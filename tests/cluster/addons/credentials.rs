//! Copied Secrets, and Cilium's IPsec key.

use serde_json::json;

use super::{ADDON, SECRET, World, gone, object};
use crate::support::until;

const DEPLOYMENT: &str = "apps/v1/Deployment";
const HOST_KEY: &str = "team/k3k-edge-cilium-ipsec";
const GUEST_KEY: &str = "kube-system/cilium-ipsec-keys";
const CONTROLLER: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: cloud, namespace: kube-system}
spec:
  selector: {matchLabels: {app: cloud}}
  template:
    metadata: {labels: {app: cloud}}
    spec:
      containers:
      - {name: cloud, image: cloud, env: [{name: T, valueFrom: {secretKeyRef: {name: hcloud, key: token}}}]}
";

#[tokio::test]
async fn hands_credentials_to_the_guest_and_to_nobody_else() {
    let mut world = World::start().await;
    copies_a_secret_and_rolls_its_readers(&world).await;
    let key = generates_one_key(&mut world).await;
    rotates_on_request(&world, &key).await;
    leaves_a_foreign_secret_alone(&world).await;
}

async fn copies_a_secret_and_rolls_its_readers(world: &World) {
    let mut cloud = object("Secret", "team/cloud", "token", "first-token");
    cloud["stringData"]["private"] = "stays-here".into();
    world.host.apply(cloud).await;
    world.host.apply(object("Secret", "team/ccm", "ccm.yaml", CONTROLLER)).await;
    let spec = "manifests: [{secret: ccm, key: ccm.yaml}], secrets: [
        {from: cloud, keys: [token], to: {namespace: kube-system, name: hcloud}},
        {from: cloud, to: {namespace: default, name: whole}}]";
    world.addon("cloud", spec).await;
    world.ready("cloud", "True/Applied").await;
    assert_eq!(world.guest.secret("kube-system/hcloud", "token").await.unwrap(), "first-token");
    assert_eq!(world.guest.secret("kube-system/hcloud", "private").await, None);
    assert_eq!(world.guest.secret("default/whole", "private").await.unwrap(), "stays-here");

    world.host.patch(SECRET, "team/cloud", "data: {private: null}").await;
    world.nudge("cloud").await;
    world.guest_has(SECRET, "default/whole", "/data/private", json!(null)).await;
    world.guest_has(DEPLOYMENT, "kube-system/cloud", "/metadata/generation", json!(1)).await;

    world.host.patch(SECRET, "team/cloud", "stringData: {token: second-token}").await;
    world.nudge("cloud").await;
    world.guest_has(DEPLOYMENT, "kube-system/cloud", "/metadata/generation", json!(2)).await;
    assert_eq!(world.guest.secret("kube-system/hcloud", "token").await.unwrap(), "second-token");
    world.never_shows("second-token").await;

    world.host.delete(ADDON, "team/cloud").await;
    gone(&world.host, ADDON, "team/cloud").await;
    assert_eq!(world.guest.get(SECRET, "kube-system/hcloud").await, None);
}

async fn ask_for_key(world: &World, more: &str) {
    let spec = format!("provides: cni, ciliumIPsec: {{namespace: kube-system, {more}}}");
    world.addon("network", &spec).await;
}

/// Waits for the guest to have a key with this ID, which must be the host's.
async fn key(world: &World, id: u8) -> String {
    let key = until("a key", async || {
        let key = world.guest.secret(GUEST_KEY, "keys").await.unwrap_or_default();
        if key.starts_with(&format!("{id}+ ")) { Ok(key) } else { Err(key) }
    })
    .await;
    world.ready("network", "True/Applied").await;
    assert_eq!(world.host.secret(HOST_KEY, "keys").await.unwrap(), key);
    let [_, "rfc4106(gcm(aes))", hex, "128"] = key.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{key}")
    };
    assert!(hex.len() == 40 && hex.chars().all(|c| c.is_ascii_hexdigit()), "{key}");
    world.never_shows(hex).await;
    hex.into()
}

async fn generates_one_key(world: &mut World) -> String {
    ask_for_key(world, "").await;
    let first = key(world, 1).await;

    world.guest.delete(SECRET, GUEST_KEY).await;
    world.restart_gate().await;
    assert_eq!(key(world, 1).await, first);

    world.host.delete(ADDON, "team/network").await;
    gone(&world.host, ADDON, "team/network").await;
    ask_for_key(world, "keyGeneration: 1").await;
    assert_eq!(key(world, 1).await, first);
    first
}

async fn rotates_on_request(world: &World, first: &str) {
    // The ID takes one step, however far the generation jumps.
    ask_for_key(world, "keyGeneration: 16").await;
    let second = key(world, 2).await;
    assert_ne!(second, first);
    ask_for_key(world, "").await;
    world.says("network", "True/Applied", "generation 16").await;
    assert_eq!(key(world, 2).await, second);

    world.host.patch(SECRET, HOST_KEY, "stringData: {keys: damaged}").await;
    world.nudge("network").await;
    world.says("network", "False/IPsecKeyInvalid", "k3k-edge-cilium-ipsec").await;
    world.host.delete(SECRET, HOST_KEY).await;
    assert_ne!(key(world, 3).await, second);
}

async fn leaves_a_foreign_secret_alone(world: &World) {
    let theirs = world.host.patch(SECRET, HOST_KEY, "metadata: {ownerReferences: null}").await;
    ask_for_key(world, "keyGeneration: 99").await;
    world.ready("network", "False/NameTaken").await;
    assert_eq!(world.host.get(SECRET, HOST_KEY).await.unwrap(), theirs);
}
