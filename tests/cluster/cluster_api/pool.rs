//! A WorkerPool's life.

use super::*;
use crate::support::CLUSTER;

impl Site {
    async fn machine(&self, name: &str) -> Value {
        self.host.get(MACHINE, &format!("team/{name}")).await.unwrap()
    }

    async fn domains(&self) -> Vec<String> {
        let machines = self.host.list(MACHINE, "team").await;
        let mut domains: Vec<String> =
            machines.iter().map(|m| m["spec"]["failureDomain"].as_str().unwrap().into()).collect();
        domains.sort();
        domains
    }

    /// Waits until the Machines are `known` and one more.
    async fn added_to(&self, known: &[String]) -> String {
        let machines = self.machines(known.len() + 1).await;
        let new: Vec<_> = machines.into_iter().filter(|name| !known.contains(name)).collect();
        assert_eq!(new.len(), 1, "{new:?}");
        new[0].clone()
    }

    /// Cluster API's finalizer, which holds a Machine while its Node is drained.
    async fn hold(&self, machine: &str, is_held: bool) {
        let finalizers = is_held.then_some(["machine.cluster.x-k8s.io"]);
        let patch = json!({"metadata": {"finalizers": finalizers}});
        self.host.patch(MACHINE, &format!("team/{machine}"), patch).await;
    }

    async fn deleting(&self) -> Vec<String> {
        let machines = self.host.list(MACHINE, "team").await;
        machines
            .iter()
            .filter(|m| m["metadata"].get("deletionTimestamp").is_some())
            .map(name)
            .collect()
    }
}

#[tokio::test]
async fn scales_rolls_out_and_pauses() {
    let site = Site::linked().await;
    let gate = site.reconciler("").await;
    site.host.apply(example("WorkerPool", "{}")).await;
    makes_machines_with_their_parts(&site).await;
    revokes_each_token_once_its_node_has_joined(&site, &gate).await;
    scales_unless_paused(&site, &gate).await;
    changes_labels_and_timeouts_in_place(&site).await;
    replaces_one_machine_at_a_time(&site, &gate).await;
    replaces_what_a_health_check_has_failed(&site).await;

    site.host.patch(CLUSTER, EDGE, "spec: {version: v1.99.0-k3s1}").await;
    site.pool_is("False/ControlPlaneUpgrading").await;
    site.host.patch(CLUSTER, EDGE, "spec: {version: v1.33.1-k3s1}").await;
    site.pool_is("True/Ready").await;
    site.host.patch(CONTROL_PLANE, PLANE, "spec: {agentArgs: [--node-label=a=b]}").await;
    site.pool_is("False/RollingOut").await;

    empties_without_its_control_plane(&site).await;

    // Cluster API would wait for these Machines for ever.
    site.host.patch(CAPI_CLUSTER, EDGE, "metadata: {finalizers: [cluster.cluster.x-k8s.io]}").await;
    site.host.delete(CAPI_CLUSTER, EDGE).await;
    site.machines(0).await;
    assert_eq!(site.pool_tokens().await, 0);
    site.kill(gate).await;
}

async fn empties_without_its_control_plane(site: &Site) {
    site.host.delete(CONTROL_PLANE, PLANE).await;
    site.gone(CONTROL_PLANE, PLANE).await;
    site.change_pool("{replicas: 0}").await;
    let is_empty = async || site.host.list(MACHINE, "team").await.is_empty().then_some(());
    eventually("the Machines to go", is_empty).await;
    site.host.apply(example("HostedControlPlane", "{}")).await;
    site.machines(0).await;
    site.change_pool("{replicas: 2}").await;
    site.machines(2).await;
}

async fn makes_machines_with_their_parts(site: &Site) {
    site.pool_is("False/WaitingForNodes").await;
    let first = site.machines(3).await.remove(0);
    assert_eq!(site.domains().await, ["fsn1", "fsn1", "nbg1"]);
    assert_eq!(owner_kinds(&site.host.get(TEMPLATE, "team/small").await.unwrap()), ["Cluster"]);

    let machine = site.machine(&first).await;
    let expected = json!({
        "clusterName": "edge", "version": site.release, "failureDomain": machine["spec"]["failureDomain"],
        "bootstrap": {"dataSecretName": format!("{first}-join")}, "deletion": {"nodeDrainTimeoutSeconds": 300},
        "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DockerMachine", "name": first},
    });
    assert_eq!(machine["spec"], expected);
    assert_eq!(machine["metadata"]["labels"]["node-role.kubernetes.io/worker"], "");

    let clone = site.host.get(CLONE, &format!("team/{first}")).await.unwrap();
    let [labels, annotations, owners] =
        ["labels", "annotations", "ownerReferences"].map(|key| &clone["metadata"][key]);
    assert_eq!(clone["spec"]["customImage"], "small");
    assert_eq!([&labels["size"], &labels["cluster.x-k8s.io/cluster-name"]], ["small", "edge"]);
    assert_eq!(annotations["cluster.x-k8s.io/cloned-from-name"], "small");
    assert_eq!(
        annotations["cluster.x-k8s.io/cloned-from-groupkind"],
        "DockerMachineTemplate.infrastructure.cluster.x-k8s.io"
    );
    assert!(owners[0]["kind"] == "WorkerPool" && owners[0]["controller"] != true);
}

async fn revokes_each_token_once_its_node_has_joined(site: &Site, gate: &Gate) {
    let machines = site.machines(3).await;
    for machine in &machines {
        let token = site.token(machine).await;
        site.authenticates(&token, true).await;
        site.join(machine).await;
        site.authenticates(&token, false).await;
    }
    site.pool_is("True/Ready").await;
    let status = site.host.get(WORKER_POOL, POOL).await.unwrap()["status"].take();
    let pairs: Vec<_> =
        machines.iter().map(|name| json!({"name": name, "node": format!("node-{name}")})).collect();
    assert_eq!(status["machines"], json!(pairs));
    assert_eq!(
        [&status["replicas"], &status["readyReplicas"], &status["upToDateReplicas"]],
        [3; 3]
    );

    // No status brings a token back.
    site.host.patch_status(MACHINE, &format!("team/{}", machines[0]), "nodeRef: null").await;
    site.host.patch_status(WORKER_POOL, POOL, "machines: null").await;
    site.pool_is("False/WaitingForNodes").await;
    site.pass(gate, WORKER_POOL, POOL).await;
    assert_eq!(site.pool_tokens().await, 0);
    site.join(&machines[0]).await;
}

async fn scales_unless_paused(site: &Site, gate: &Gate) {
    let scale = async |replicas| {
        site.host.kubectl(&["scale", "-n=team", "workerpool/workers", replicas], "").await.ok()
    };
    let joined = site.machines(3).await;
    site.host.patch(CAPI_CLUSTER, EDGE, "spec: {paused: true}").await;
    scale("--replicas=4").await;
    site.host.condition(WORKER_POOL, POOL, "Paused", "True/Paused").await;
    site.pass(gate, WORKER_POOL, POOL).await;
    assert_eq!(site.machines(3).await, joined);

    site.host.patch(CAPI_CLUSTER, EDGE, "spec: {paused: false}").await;
    let token = site.token(&site.added_to(&joined).await).await;
    assert_eq!(site.domains().await, ["fsn1", "fsn1", "nbg1", "nbg1"]);
    site.authenticates(&token, true).await;

    scale("--replicas=2").await;
    assert!(site.machines(2).await.iter().all(|name| joined.contains(name)));
    assert_eq!(site.domains().await, ["fsn1", "nbg1"]);
    site.authenticates(&token, false).await;
}

async fn changes_labels_and_timeouts_in_place(site: &Site) {
    let before = site.machines(2).await;
    site.change_pool(
        "{machineLabels: {node-role.kubernetes.io/worker: null, a: b}, machineAnnotations: {c: d},
          nodeDrainTimeoutSeconds: null, nodeDeletionTimeoutSeconds: 5}",
    )
    .await;
    site.pool_is("True/Ready").await;
    for name in before {
        until("the change to reach a Machine", async || {
            let machine = site.machine(&name).await;
            let (labels, annotations) =
                (&machine["metadata"]["labels"], &machine["metadata"]["annotations"]);
            let seen = json!([
                labels["a"],
                labels["node-role.kubernetes.io/worker"],
                annotations["c"],
                machine["spec"]["deletion"]
            ]);
            if seen == json!(["b", null, "d", {"nodeDeletionTimeoutSeconds": 5}]) {
                Ok(())
            } else {
                Err(seen)
            }
        })
        .await;
    }
}

async fn replaces_one_machine_at_a_time(site: &Site, gate: &Gate) {
    let mut machines = site.machines(2).await;
    for machine in &machines {
        site.hold(machine, true).await;
    }
    site.change_pool("{infrastructureRef: {name: large}}").await;
    for _ in 0..2 {
        let new = site.added_to(&machines).await;
        site.pool_is("False/RollingOut").await;
        site.pass(gate, WORKER_POOL, POOL).await;
        assert_eq!(site.deleting().await, [""; 0]);

        site.join(&new).await;
        let old = eventually("a deletion", async || site.deleting().await.pop()).await;
        site.pass(gate, WORKER_POOL, POOL).await;
        assert_eq!((site.machines(3).await.len(), site.deleting().await), (3, vec![old.clone()]));
        site.hold(&old, false).await;
        machines.retain(|name| *name != old);
        machines.push(new);
    }
    site.machines(2).await;
    site.pool_is("True/Ready").await;
    assert_eq!(site.domains().await, ["fsn1", "nbg1"]);
    assert!(
        site.host
            .list(CLONE, "team")
            .await
            .iter()
            .all(|clone| clone["spec"]["customImage"] == "large")
    );
}

async fn replaces_what_a_health_check_has_failed(site: &Site) {
    let before = site.machines(2).await;
    let failed = format!("team/{}", before[0]);
    site.host
        .patch_status(
            MACHINE,
            &failed,
            json!({"conditions": [condition("OwnerRemediated", "False")]}),
        )
        .await;
    site.gone(MACHINE, &failed).await;
    site.join(&site.added_to(&before[1..]).await).await;
    site.pool_is("True/Ready").await;
}
