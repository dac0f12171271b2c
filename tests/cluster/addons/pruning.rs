//! What is deleted from a guest, and what never is.

use serde_json::{Value, json};

use super::{ADDON, CONFIG_MAP, CRD, OCTOPUS_CRD, World, documents, gone, map, namespace};

const NAMESPACE: &str = "v1/Namespace";

#[tokio::test]
async fn prunes_only_its_own_and_only_what_is_safe() {
    let world = World::start().await;
    keeps_crds_and_namespaces_until_asked(&world).await;
    distrusts_the_inventory(&world).await;
    remembers_what_a_failed_pass_applied(&world).await;
    shares_objects_between_addons(&world).await;
    keeps_a_cni_until_asked(&world).await;
}

/// No controller finishes the deletion of a Namespace here.
async fn is_there(world: &World, kind: &str, object: &str) -> bool {
    let live = world.guest.get(kind, object).await;
    live.is_some_and(|live| live["metadata"].get("deletionTimestamp").is_none())
}

async fn keeps_crds_and_namespaces_until_asked(world: &World) {
    let stays = map("default/stays", "a");
    let all = documents(&[&stays, &map("net/leaves", "a"), &OCTOPUS_CRD, &namespace("net")]);
    world.bundle("tools", &all).await;
    world.addon("tools", "manifests: [{configMap: tools}]").await;
    world.ready("tools", "True/Applied").await;

    world.bundle("tools", &stays).await;
    world.says("tools", "True/Applied", "covers them: 2").await;
    assert!(!is_there(world, CONFIG_MAP, "net/leaves").await);
    assert!(is_there(world, CRD, "octopi.net.test").await);
    assert!(is_there(world, NAMESPACE, "net").await);
    assert_eq!(world.status("tools").await["inventory"][1]["kept"], true);

    world.addon("tools", "manifests: [{configMap: tools}], alsoPrune: [crds]").await;
    gone(&world.guest, CRD, "octopi.net.test").await;
    assert!(is_there(world, NAMESPACE, "net").await);
    world.addon("tools", "manifests: [{configMap: tools}], alsoPrune: [namespaces]").await;
    assert_eq!(world.ready("tools", "True/Applied").await, "objects applied: 1");
    assert!(!is_there(world, NAMESPACE, "net").await);
}

async fn distrusts_the_inventory(world: &World) {
    let role =
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: ours}";
    world.bundle("tools", &documents(&[&map("default/stays", "a"), &role])).await;
    world.says("tools", "True/Applied", "objects applied: 2").await;
    world.bundle("other", &map("default/other-addons", "a")).await;
    world.addon("other", "manifests: [{configMap: other}]").await;
    world.ready("other", "True/Applied").await;
    world.guest.apply(map("default/theirs", "a")).await;
    world.guest.apply(map("default/inherited", "a")).await;
    let mark = "metadata: {annotations: {k3k-gate.io/addon: tools}}";
    world.guest.patch(CONFIG_MAP, "default/inherited", mark).await;

    let roles = "rbac.authorization.k8s.io/v1/ClusterRole";
    let before =
        (world.guest.list(CONFIG_MAP, "default").await, world.guest.get(roles, "ours").await);
    let honest = world.status("tools").await["inventory"].clone();
    let entry = |kind: &str, namespace, name| {
        let (api_version, kind) = kind.rsplit_once('/').unwrap();
        json!({"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name})
    };
    let forged = [
        entry(CONFIG_MAP, "default", "theirs"),
        entry(CONFIG_MAP, "default", "inherited"),
        entry(CONFIG_MAP, "default", "other-addons"),
        entry(roles, "an-alias", "ours"),
        entry(CONFIG_MAP, "default", "../configmaps"),
        entry("not a group/v1/ConfigMap", "default", "theirs"),
        entry("gone.test/v1/Thing", "default", "theirs"),
    ];
    world.host.patch_status(ADDON, "team/tools", json!({"inventory": forged})).await;
    crate::support::until("the inventory to be put right", async || {
        let inventory = world.status("tools").await["inventory"].clone();
        if inventory == honest { Ok(()) } else { Err(inventory) }
    })
    .await;
    let after =
        (world.guest.list(CONFIG_MAP, "default").await, world.guest.get(roles, "ours").await);
    assert_eq!(after, before);
}

async fn remembers_what_a_failed_pass_applied(world: &World) {
    world
        .bundle("tools", &documents(&[&map("nowhere/a", "a"), &map("default/halfway", "a")]))
        .await;
    world.says("tools", "False/GuestRefused", "its namespace does not exist").await;
    assert!(is_there(world, CONFIG_MAP, "default/halfway").await);
    assert!(is_there(world, CONFIG_MAP, "default/stays").await, "a failed pass prunes nothing");

    world.host.delete(ADDON, "team/tools").await;
    gone(&world.host, ADDON, "team/tools").await;
    assert!(!is_there(world, CONFIG_MAP, "default/halfway").await);
    assert!(!is_there(world, CONFIG_MAP, "default/stays").await);
}

async fn shares_objects_between_addons(world: &World) {
    let name = "default/other-addons";
    let uid = world.guest.get(CONFIG_MAP, name).await.unwrap()["metadata"]["uid"].clone();
    world.bundle("twin", &map(name, "different")).await;
    world.addon("twin", "manifests: [{configMap: twin}]").await;
    world.says("twin", "False/ObjectTaken", r#"GuestAddon "other" applies"#).await;
    world.guest_has(CONFIG_MAP, name, "/data/key", json!("a")).await;
    world.bundle("twin", &map(name, "a")).await;
    world.ready("twin", "True/Applied").await;

    world.host.delete(ADDON, "team/other").await;
    gone(&world.host, ADDON, "team/other").await;
    world.nudge("twin").await;
    let holder = "/metadata/annotations/k3k-gate.io~1addon";
    world.guest_has(CONFIG_MAP, name, holder, json!("twin")).await;
    world.guest_has(CONFIG_MAP, name, "/metadata/uid", uid).await;
}

async fn keeps_a_cni_until_asked(world: &World) {
    let (old, new) = (map("default/cni-old", "a"), map("default/cni-new", "a"));
    let cni = "provides: cni, manifests: [{configMap: cni}]";
    world.bundle("cni", &documents(&[&old, &new])).await;
    world.addon("network", cni).await;
    world.ready("network", "True/Applied").await;

    world.bundle("cni", &new).await;
    world.says("network", "True/Applied", "covers them: 1").await;
    assert!(is_there(world, CONFIG_MAP, "default/cni-old").await);
    world.addon("network", &format!("{cni}, alsoPrune: [cni]")).await;
    gone(&world.guest, CONFIG_MAP, "default/cni-old").await;

    // Neither emptying the add-on nor deleting it takes the network down.
    world.addon("network", "").await;
    world.says("network", "True/Applied", "covers them: 1").await;
    world.host.delete(ADDON, "team/network").await;
    gone(&world.host, ADDON, "team/network").await;
    world.guest_has(CONFIG_MAP, "default/cni-new", "/data/key", Value::from("a")).await;
}
