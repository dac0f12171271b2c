//! The reconciler with many hcp Clusters, which share two guest API servers.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};

use crate::support::{ApiServer, GUESTS_ON_LOOPBACK, Gate, eventually};
use crate::{target, usage};

/// All share one address, or those that share a guest would overwrite each other's endpoints.
const ADDRESS: &str = "203.0.113.10";
const READY: &str = "k3k_gate_clusters{condition=\"RegistrationReady\",status=\"True\"";

struct Outcome {
    seconds: f64,
    calls: f64,
    memory: f64,
}

pub async fn converge() {
    let (small, large) = (run(100, false).await, run(1000, false).await);
    target("time for ten times the Clusters", large.seconds / small.seconds, 15.0);
    target("API calls for ten times the Clusters", large.calls / small.calls, 11.0);
    target("peak MiB at 1,000", large.memory, 150.0);
    target(
        "time with half of the guests hanging, over none",
        run(1000, true).await.seconds / large.seconds,
        2.0,
    );
}

async fn run(clusters: usize, half_hang: bool) -> Outcome {
    let host = ApiServer::host().await;
    let guests = [ApiServer::start(&[ADDRESS], &[]).await, ApiServer::start(&[ADDRESS], &[]).await];
    let create = async |number: usize| {
        let spec = format!(
            "{{mode: hcp, tlsSANs: [{ADDRESS}], expose: {{loadBalancer: {{etcdPort: 0}}}}}}"
        );
        host.create_cluster(&format!("c{number}"), &spec, &guests[number % 2]).await;
        let status = format!("{{loadBalancer: {{ingress: [{{ip: {ADDRESS}}}]}}}}");
        host.patch_status("v1/Service", &format!("team/k3k-c{number}-service"), status).await;
    };
    stream::iter(0..clusters).for_each_concurrent(8, create).await;

    let (mut servers, mut healthy) = (vec![&host, &guests[0], &guests[1]], clusters);
    if half_hang {
        servers.pop().unwrap().process.as_ref().unwrap().signal("STOP");
        healthy /= 2;
    }
    let start = async || {
        Gate::on(&host).args(&["--only=reconciler"]).settings(GUESTS_ON_LOOPBACK).start().await
    };
    let (before, started) = (calls(&servers).await, Instant::now());
    let mut gate = start().await;
    reaches(&gate, READY, healthy).await;
    let seconds = started.elapsed().as_secs_f64();
    let converged = settled(&gate, &servers).await;
    let (reads, writes) = (converged.0 - before.0, converged.1 - before.1);
    let (memory, cpu) =
        (usage::peak_memory(gate.process.id()).unwrap(), usage::cpu(gate.process.id()));
    println!(
        "{healthy} healthy of {clusters}: {seconds:.1} s, {reads} reads, {writes} writes, {cpu:.1} s of CPU, peak {memory:.1} MiB"
    );

    if !half_hang {
        // A new process passes over every Cluster, which at rest would take five minutes to see.
        gate.process.signal("INT");
        gate.process.exited().await;
        let gate = start().await;
        reaches(&gate, "k3k_gate_reconciles_total", clusters).await;
        target(
            "writes in a whole pass at rest",
            settled(&gate, &servers).await.1 - converged.1,
            0.0,
        );
    }
    Outcome { seconds, calls: reads + writes, memory }
}

/// Waits for as long as there is progress: a whole fleet takes longer than a test may.
async fn reaches(gate: &Gate, metric: &str, count: usize) {
    let mut reached = 0.0;
    while reached < count as f64 {
        let progress = async || Some(gate.metric(metric).await).filter(|now| *now > reached);
        reached = eventually(metric, progress).await;
    }
}

/// The calls so far, once a second has gone by without a pass.
async fn settled(gate: &Gate, servers: &[&ApiServer]) -> (f64, f64) {
    eventually("the passes to end", async || {
        let before = gate.metric("k3k_gate_reconciles_total").await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        (gate.metric("k3k_gate_reconciles_total").await == before).then_some(())
    })
    .await;
    calls(servers).await
}

/// The reads and writes that the servers have answered, apart from Leases and open watches.
async fn calls(servers: &[&ApiServer]) -> (f64, f64) {
    let (mut reads, mut writes) = (0.0, 0.0);
    for server in servers {
        for line in server.raw("/metrics").await.unwrap().lines() {
            if line.starts_with("apiserver_request_total{")
                && !line.contains("\"leases\"")
                && !line.contains("\"WATCH\"")
            {
                let is_read = line.contains("verb=\"GET\"") || line.contains("verb=\"LIST\"");
                *if is_read { &mut reads } else { &mut writes } +=
                    line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
            }
        }
    }
    (reads, writes)
}
