//! HostedControlPlane and WorkerPool. The tests play the part of Cluster API's controllers.

mod admission;
mod control_plane;
mod faults;
mod pool;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::release::{Release, account_kubeconfig};
use crate::support::{
    ApiServer, GUESTS_ON_LOOPBACK, Gate, SERVER_TOKEN, eventually, tool, until, yaml,
};

const CONTROL_PLANE: &str = "k3k-gate.io/v1alpha1/HostedControlPlane";
const WORKER_POOL: &str = "k3k-gate.io/v1alpha1/WorkerPool";
const CAPI_CLUSTER: &str = "cluster.x-k8s.io/v1beta2/Cluster";
const MACHINE: &str = "cluster.x-k8s.io/v1beta2/Machine";
const CLONE: &str = "infrastructure.cluster.x-k8s.io/v1beta2/DockerMachine";
const TEMPLATE: &str = "infrastructure.cluster.x-k8s.io/v1beta2/DockerMachineTemplate";
const SECRET: &str = "v1/Secret";

const VALUES: &str = "config: {controllers: [cluster-api]}";
/// Both Clusters.
const EDGE: &str = "team/edge";
const PLANE: &str = "team/edge-control-plane";
const POOL: &str = "team/workers";
/// What the guest's certificate covers. Neither is ever dialled.
const SANS: [&str; 2] = ["192.0.2.1", "192.0.2.2"];
const HOSTED: &str = "{mode: hcp, version: v1.33.1-k3s1, tlsSANs: [192.0.2.1], expose: {nodePort: {serverPort: 30443}}}";

/// A host with the chart's CRDs and RBAC, and without Cluster API.
async fn host() -> ApiServer {
    let host = ApiServer::host().await;
    let release = Release::render(VALUES).await;
    release.without_webhooks().apply(&host).await;
    for plural in ["hostedcontrolplanes", "workerpools"] {
        let path = format!("/apis/k3k-gate.io/v1alpha1/{plural}");
        until(plural, async || host.raw(&path).await).await;
    }
    host
}

async fn install_cluster_api(host: &ApiServer) {
    let folder =
        std::env::var_os("OTHER_CRDS").map_or_else(ApiServer::stand_in_crds, PathBuf::from);
    host.install_crds(&folder.join("cluster-api")).await;
}

/// Runs as the chart's ServiceAccount.
async fn gate(host: &ApiServer, settings: &str, args: &[&str]) -> Gate {
    let settings = format!("{{controllers: [cluster-api], {GUESTS_ON_LOOPBACK}, {settings}}}");
    let kubeconfig = account_kubeconfig(host).await;
    Gate::on(host).env("KUBECONFIG", kubeconfig).settings(&settings).args(args).start().await
}

/// Puts the chart's validating webhooks in front of `host`, and waits until they are called.
async fn guard(host: &ApiServer, gate: &Gate) {
    let release = Release::render(VALUES).await.calling(gate.port);
    let mut configuration = release.object("ValidatingWebhookConfiguration").clone();
    for webhook in configuration["webhooks"].as_array_mut().unwrap() {
        webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&gate.ca.0.certificate).into();
    }
    host.apply(configuration).await;
    let probe = example("HostedControlPlane", "spec: {clusterName: none}").to_string();
    until("the guard", async || {
        let outcome = host.kubectl(&["create", "--dry-run=server", "-f-"], &probe).await;
        if outcome.stderr.contains("[cluster-missing]") { Ok(()) } else { Err(outcome) }
    })
    .await;
}

/// The example's object of this kind, in `team`, with `changes` merged into it.
fn example(kind: &str, changes: &str) -> Value {
    let objects: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../examples/cluster-api.yaml")).unwrap();
    let mut object = objects.into_iter().find(|object| object["kind"] == kind).unwrap();
    object["metadata"]["namespace"] = "team".into();
    if kind == "WorkerPool" {
        object["spec"]["infrastructureRef"]["kind"] = "DockerMachineTemplate".into();
    }
    json_patch::merge(&mut object, &yaml(changes));
    object
}

/// A guest that reports a K3s release, and that release.
async fn k3s_guest() -> (ApiServer, String) {
    let printed = tool("kube-apiserver").arg("--version").output().unwrap().stdout;
    let release =
        format!("{}+k3s1", String::from_utf8(printed).unwrap().split_whitespace().last().unwrap());
    (ApiServer::start(&SANS, &[&format!("--version={release}")]).await, release)
}

fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap().into()
}

fn owner_kinds(object: &Value) -> Vec<&str> {
    let owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    owners.map(|owner| owner["kind"].as_str().unwrap()).collect()
}

struct Site {
    host: ApiServer,
    guest: ApiServer,
    release: String,
}

impl Site {
    /// With the k3k Cluster, and nothing of Cluster API's.
    async fn bare() -> Self {
        let (host, (guest, release)) = tokio::join!(host(), k3s_guest());
        host.create_cluster("edge", HOSTED, &guest).await;
        Self { host, guest, release }
    }

    /// With all that a WorkerPool needs.
    async fn linked() -> Self {
        let site = Self::bare().await;
        install_cluster_api(&site.host).await;
        site.host.apply(example("Cluster", "{}")).await;
        site.host.apply(example("HostedControlPlane", "{}")).await;
        for name in ["small", "large"] {
            let template =
                json!({"metadata": {"labels": {"size": name}}, "spec": {"customImage": name}});
            site.host
                .apply(json!({
                    "apiVersion": "infrastructure.cluster.x-k8s.io/v1beta2", "kind": "DockerMachineTemplate",
                    "metadata": {"name": name, "namespace": "team"}, "spec": {"template": template},
                }))
                .await;
        }
        site
    }

    async fn reconciler(&self, settings: &str) -> Gate {
        gate(&self.host, settings, &["--only=reconciler"]).await
    }

    /// Kills the reconciler, and spares the next one the wait for its Lease.
    async fn kill(&self, gate: Gate) {
        let log = gate.process.log();
        assert!(!log.contains("is forbidden: User") && !log.contains("K10"), "{log}");
        drop(gate);
        self.host.delete("coordination.k8s.io/v1/Lease", "gate/k3k-gate").await;
    }

    /// Returns after a whole pass over the only object of `kind` that began after this call.
    async fn pass(&self, gate: &Gate, kind: &str, object: &str) {
        static NUDGES: AtomicU32 = AtomicU32::new(0);
        let controller = if kind == WORKER_POOL { "worker-pool" } else { "hosted-control-plane" };
        let passes = format!("k3k_gate_reconciles_total{{controller=\"{controller}\"");
        for _ in 0..2 {
            let before = gate.metric(&passes).await;
            let nudge = NUDGES.fetch_add(1, Ordering::Relaxed).to_string();
            self.host
                .patch(kind, object, json!({"metadata": {"annotations": {"nudge": nudge}}}))
                .await;
            eventually("a pass", async || (gate.metric(&passes).await > before).then_some(()))
                .await;
        }
    }

    async fn gone(&self, kind: &str, object: &str) {
        let is_gone = async || self.host.get(kind, object).await.is_none().then_some(());
        eventually(&format!("{object} to go"), is_gone).await;
    }

    /// The token that a machine would read from the user-data of a control plane or a Machine.
    async fn token(&self, holder: &str) -> String {
        let secret = format!("team/{holder}-join");
        let user_data =
            eventually(&secret, async || self.host.secret(&secret, "value").await).await;
        assert!(!user_data.contains(SERVER_TOKEN));
        let script = yaml(&user_data)["runcmd"][0][2].as_str().unwrap().to_owned();
        script.split(' ').find_map(|word| word.strip_prefix("K3S_TOKEN=")).unwrap().into()
    }

    /// Waits until the guest does, or does not, take `token` for a joining agent's.
    async fn authenticates(&self, token: &str, expected: bool) {
        until(&format!("a token's validity to be {expected}"), async || {
            let user = self.guest.user_of(token).await;
            let is_agent = json!(user).to_string().contains("k3s:default-node-token");
            if is_agent == expected { Ok(()) } else { Err(user) }
        })
        .await;
    }

    async fn pool_is(&self, expected: &str) -> String {
        self.host.condition(WORKER_POOL, POOL, "Ready", expected).await
    }

    async fn change_pool(&self, spec: &str) {
        self.host.patch(WORKER_POOL, POOL, format!("spec: {spec}")).await;
    }

    /// Waits until there are `count` Machines, and no clone or Secret that is not theirs.
    async fn machines(&self, count: usize) -> Vec<String> {
        until(&format!("{count} Machines and their parts"), async || {
            let names = async |kind| {
                self.host.list(kind, "team").await.iter().map(name).collect::<Vec<_>>()
            };
            let (machines, clones) = (names(MACHINE).await, names(CLONE).await);
            let mut secrets = names(SECRET).await;
            secrets.retain(|name| name.starts_with("workers-"));
            let expected: Vec<_> = machines.iter().map(|name| format!("{name}-join")).collect();
            let is_so = machines.len() == count && clones == machines && secrets == expected;
            if is_so { Ok(machines) } else { Err((machines, clones, secrets)) }
        })
        .await
    }

    /// How many tokens the guest holds for the pool.
    async fn pool_tokens(&self) -> usize {
        let mut count = 0;
        for secret in self.guest.list(SECRET, "kube-system").await {
            let text =
                self.guest.secret(&format!("kube-system/{}", name(&secret)), "description").await;
            count += usize::from(text.is_some_and(|text| text.contains("WorkerPool")));
        }
        count
    }

    /// What Cluster API writes once the Machine's Node is there and healthy.
    async fn join(&self, machine: &str) {
        let status = json!({"nodeRef": {"name": format!("node-{machine}")}, "conditions": [condition("Ready", "True")]});
        self.host.patch_status(MACHINE, &format!("team/{machine}"), status).await;
    }
}

fn condition(kind: &str, status: &str) -> Value {
    json!({"type": kind, "status": status, "reason": "Test", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
}
