//! What one review costs the server.

use std::fs;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::load::Load;
use crate::support::{ApiServer, Gate, Process, free_port, tool, until, yaml};
use crate::{file, quantile, target, usage};

const CONNECTIONS: usize = 16;
const ROUNDS: usize = 5;
const ALLOWED: &str = "\"allowed\":true}";

/// A host with nodes, policies and storage classes, so that every rule has its facts.
pub async fn furnished_host() -> ApiServer {
    let host = ApiServer::start(&[], &["--service-node-port-range=30000-60000"]).await;
    host.install_crds(&ApiServer::k3k_crds()).await;
    host.kubectl(&["apply", "-f", &file("tests/cases/host.yaml")], "").await.ok();
    host
}

pub async fn webhook_on(host: &ApiServer) -> Gate {
    Gate::on(host).args(&["--only=webhook"]).start().await
}

/// OPA with the ten rules, serving `gate`'s certificate. Also returns its port.
pub async fn opa_beside(gate: &Gate) -> (Process, u16) {
    let port = free_port();
    let mut command = tool("opa");
    command.args([
        "run",
        "--server",
        "--skip-version-check",
        "--log-level=error",
        &file("benches/policy.rego"),
    ]);
    command.arg(format!("--addr=127.0.0.1:{port}"));
    command
        .arg("--tls-cert-file")
        .arg(gate.path("tls.crt"))
        .arg("--tls-private-key-file")
        .arg(gate.path("tls.key"));
    let process = Process::spawn(&mut command, gate.path("opa.log"));
    until("OPA", async || TcpStream::connect(("127.0.0.1", port)).await).await;
    (process, port)
}

/// The Cluster as `kubectl apply` makes it, with its managed fields and annotations.
async fn applied(host: &ApiServer) -> Value {
    let args = [
        "apply",
        "-nteam",
        "--dry-run=server",
        "--show-managed-fields",
        "-ojson",
        "-f",
        &file("benches/cluster.yaml"),
    ];
    yaml(&host.kubectl(&args, "").await.ok())
}

fn review(object: &Value) -> Value {
    let kind = json!({"group": "k3k.io", "version": "v1beta1", "kind": "Cluster"});
    let resource = json!({"group": "k3k.io", "version": "v1beta1", "resource": "clusters"});
    json!({"kind": "AdmissionReview", "apiVersion": "admission.k8s.io/v1", "request": {
        "uid": "705ab4f5-6393-11e8-b7cc-42010a800002", "name": "edge", "namespace": "team", "operation": "CREATE",
        "kind": kind, "resource": resource, "requestKind": kind, "requestResource": resource,
        "userInfo": {"username": "admin", "groups": ["system:masters", "system:authenticated"]},
        "object": object, "oldObject": null, "dryRun": false,
        "options": {"kind": "CreateOptions", "apiVersion": "meta.k8s.io/v1", "fieldManager": "kubectl-client-side-apply", "fieldValidation": "Strict"},
    }})
}

/// Takes turns, so that all suffer the same noise. Prints and returns each median.
async fn compare<const N: usize>(contenders: [(&str, &Load, usize); N]) -> [f64; N] {
    let mut costs = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for ((_, load, reviews), costs) in contenders.iter().zip(&mut costs) {
            costs.push(load.cost(CONNECTIONS, *reviews).await);
        }
    }
    for ((name, load, _), costs) in contenders.iter().zip(&costs) {
        let [low, median, high] = [0.0, 0.5, 1.0].map(|share| quantile(costs, share));
        let (bytes, memory) = (load.body.len(), usage::peak_memory(load.pid).unwrap());
        println!(
            "{name:<16} {median:>6.1} µs ({low:.1} to {high:.1}) per review of {bytes} bytes, peak {memory:.1} MiB"
        );
    }
    costs.map(|costs| quantile(&costs, 0.5))
}

pub async fn against_opa() {
    let host = furnished_host().await;
    let gate = webhook_on(&host).await;
    let (opa, port) = opa_beside(&gate).await;
    let unmutated = review(&applied(&host).await);
    gate.register(&host).await;
    let mutated = review(&applied(&host).await);
    let mut on_opa = Load::on(&gate, "/", &mutated, "\"allowed\":true");
    (on_opa.pid, on_opa.client.port) = (opa.id(), port);

    let [theirs, validate, mutate] = compare([
        ("OPA", &on_opa, 10_000),
        ("/validate", &Load::on(&gate, "/validate", &mutated, ALLOWED), 80_000),
        ("/mutate", &Load::on(&gate, "/mutate", &unmutated, "JSONPatch"), 60_000),
    ])
    .await;
    target("CPU of /validate over OPA's", validate / theirs, 0.1);
    target("CPU of /mutate over OPA's", mutate / theirs, 0.2);
    let [ours, theirs] = [gate.process.id(), opa.id()].map(|pid| usage::peak_memory(pid).unwrap());
    target("peak memory over OPA's", ours / theirs, 1.0 / 3.0);
}

pub async fn on_a_large_host() {
    let mut hosts = Vec::new();
    for size in [10, 10_000] {
        let host = furnished_host().await;
        let add = async |number: usize| {
            let metadata = json!({"name": format!("other-{number}"), "namespace": "team"});
            host.apply(
                json!({"apiVersion": "k3k.io/v1beta1", "kind": "Cluster", "metadata": metadata}),
            )
            .await;
            let spec =
                json!({"type": "NodePort", "ports": [{"port": 443, "nodePort": 40_000 + number}]});
            host.apply(
                json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}),
            )
            .await;
        };
        stream::iter(0..size).for_each_concurrent(8, add).await;
        let (gate, review) = (webhook_on(&host).await, review(&applied(&host).await));
        hosts.push((Load::on(&gate, "/validate", &review, ALLOWED), gate, host));
    }
    let [small, large] =
        compare([("10 of each", &hosts[0].0, 80_000), ("10,000 of each", &hosts[1].0, 80_000)])
            .await;
    target("CPU on the large host over the small one", large / small, 1.2);
}

pub async fn on_large_input() {
    let gate = Gate::alone().start().await;
    let cluster = yaml(&fs::read_to_string(file("benches/cluster.yaml")).unwrap());
    type Items = fn(usize) -> Vec<String>;
    let inputs: [(&str, &str, Items); 4] = [
        ("valid SANs", "tlsSANs", |count| {
            (0..count).map(|n| format!("host-{n}.example.com")).collect()
        }),
        ("wrong SANs", "tlsSANs", |count| {
            (0..count).map(|n| format!("https://host-{n}:6443")).collect()
        }),
        ("unknown flags", "serverArgs", |count| {
            (0..count).map(|n| format!("--flag-{n}")).collect()
        }),
        ("x 10 bytes in one flag", "serverArgs", |count| {
            vec![format!("--{}", "x".repeat(10 * count))]
        }),
    ];
    for (name, field, items) in inputs {
        let mut costs = Vec::new();
        for count in [5_000, 50_000] {
            let mut object = cluster.clone();
            object["spec"][field] = items(count).into();
            let mut cost = 0.0;
            for path in ["/mutate", "/validate"] {
                cost += Load::on(&gate, path, &review(&object), "\"allowed\"")
                    .cost(1, 2_000_000 / count)
                    .await
                    / 1000.0;
            }
            costs.push(cost);
        }
        println!(
            "5,000 and 50,000 {name}: {:.1} and {:.1} ms for both webhooks",
            costs[0], costs[1]
        );
        target("CPU for ten times the input", costs[1] / costs[0], 15.0);
    }
    println!("peak {:.1} MiB", usage::peak_memory(gate.process.id()).unwrap());
}
