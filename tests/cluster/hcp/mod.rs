//! The hcp reconciler, with a host and a guest.

mod addresses;
mod dns;
mod faults;
mod joining;
mod secrets;

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::{
    ApiServer, CLUSTER, GUESTS_ON_LOOPBACK, Gate, Outcome, Traffic, eventually, k3k_gate, run,
    until,
};

const SECRET: &str = "v1/Secret";
const SERVICE: &str = "v1/Service";
const ENDPOINTS: &str = "v1/Endpoints";
const SLICE: &str = "discovery.k8s.io/v1/EndpointSlice";
const LEASE: &str = "coordination.k8s.io/v1/Lease";

const EDGE: &str = "team/edge";
const REGISTRATION: &str = "team/k3k-edge-registration";
const KUBERNETES: &str = "default/kubernetes";
/// What the guest's certificate covers. None of these is ever dialled.
const SANS: [&str; 5] = ["192.0.2.1", "192.0.2.2", "192.0.2.3", "2001:db8::1", "api.example.com"];
const ON_NODE_PORT: &str = "{mode: hcp, version: v1.33.1-k3s1, tlsSANs: [192.0.2.1], expose: {nodePort: {serverPort: 30443}}}";

/// A host whose Cluster `team/edge` has `guest` for its API server.
struct Site {
    host: ApiServer,
    guest: ApiServer,
    /// What the reconciler sends to the host, and to a guest that is behind a proxy.
    traffic: Traffic,
}

impl Site {
    async fn new() -> Self {
        let (host, guest) = tokio::join!(ApiServer::host(), ApiServer::start(&SANS, &[]));
        Self::of(host, guest).await
    }

    async fn of(host: ApiServer, guest: ApiServer) -> Self {
        let traffic = Traffic::default();
        std::fs::write(host.path("proxied"), traffic.proxy(&host, &[]).await.to_string()).unwrap();
        Self { host, guest, traffic }
    }

    /// `settings` are further lines of the settings file.
    async fn reconciler(&self, settings: &str) -> Gate {
        Gate::on(&self.host)
            .env("KUBECONFIG", self.host.path("proxied"))
            .args(&["--only=reconciler"])
            .settings(&format!("{GUESTS_ON_LOOPBACK}\n{settings}"))
            .start()
            .await
    }

    /// Kills the reconciler, and spares the next one the wait for its Lease.
    async fn kill(&self, gate: Gate) {
        drop(gate);
        self.host.api(LEASE, "default").delete_opt("k3k-gate", &Default::default()).await.unwrap();
    }

    /// Changes the spec, and lets k3k's stand-in follow.
    async fn change(&self, spec: &str) {
        self.host.patch(CLUSTER, EDGE, format!("spec: {spec}")).await;
        self.host.provision(EDGE, &self.guest).await;
    }

    async fn set_secret(&self, object: &str, key: &str, value: impl ToString) {
        let value = BASE64_STANDARD.encode(value.to_string());
        self.host.patch(SECRET, object, json!({"data": {key: value}})).await;
    }

    /// Asks for a pass, which is how a change to a Secret gets noticed early.
    async fn nudge(&self) {
        static NUDGES: AtomicUsize = AtomicUsize::new(0);
        let nudge = NUDGES.fetch_add(1, Ordering::Relaxed).to_string();
        self.host
            .patch(CLUSTER, EDGE, json!({"metadata": {"annotations": {"nudge": nudge}}}))
            .await;
    }

    /// Returns after a whole pass that began after this call, given that there is one Cluster.
    async fn pass(&self, gate: &Gate) {
        for _ in 0..2 {
            let before = gate.metric("k3k_gate_reconciles_total").await;
            self.nudge().await;
            let has_passed =
                async || (gate.metric("k3k_gate_reconciles_total").await > before).then_some(());
            eventually("a pass", has_passed).await;
        }
    }

    async fn condition(&self, name: &str, expected: &str) -> String {
        self.host.condition(CLUSTER, EDGE, name, expected).await
    }

    /// Waits until the guest's Endpoints and its only slice both have exactly these addresses.
    async fn published(&self, ips: &[&str], port: u16) {
        let ports = json!([{"name": "https", "port": port, "protocol": "TCP"}]);
        let addresses: Vec<_> = ips.iter().map(|ip| json!({"ip": ip})).collect();
        let expected = json!([[{"addresses": addresses, "ports": ports}], "true", [["kubernetes", ips, ports]]]);
        until(&format!("{ips:?} on port {port} to be published"), async || {
            let endpoints = self.guest.get(ENDPOINTS, KUBERNETES).await.unwrap_or_default();
            let summary = |slice: &Value| {
                let entries = slice["endpoints"].as_array().into_iter().flatten();
                let ips: Vec<_> = entries.map(|entry| &entry["addresses"][0]).collect();
                json!([slice["metadata"]["name"], ips, slice["ports"]])
            };
            let slices: Vec<_> =
                self.guest.list(SLICE, "default").await.iter().map(summary).collect();
            let skip_mirror =
                &endpoints["metadata"]["labels"]["endpointslice.kubernetes.io/skip-mirror"];
            let seen = json!([endpoints["subsets"], skip_mirror, slices]);
            if seen == expected { Ok(()) } else { Err(seen.to_string()) }
        })
        .await;
    }

    /// What stock k3k does to the guest on each of its passes.
    async fn overwrite(&self, ip: &str, port: u16) {
        let ports = json!([{"name": "https", "port": port, "protocol": "TCP"}]);
        self.guest
            .patch(SLICE, KUBERNETES, json!({"endpoints": [{"addresses": [ip]}], "ports": ports}))
            .await;
        let subsets = json!([{"addresses": [{"ip": ip}], "ports": ports}]);
        self.guest.patch(ENDPOINTS, KUBERNETES, json!({"subsets": subsets})).await;
    }

    /// Waits for a token other than `old` in the registration Secret.
    async fn token_after(&self, old: &str) -> String {
        let token =
            async || self.host.secret(REGISTRATION, "token").await.filter(|token| token != old);
        eventually("a new token", token).await
    }

    /// Every bootstrap token in the guest, as `id.secret`, sorted.
    async fn tokens(&self) -> Vec<String> {
        let text =
            |value: &Value| String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok();
        let token = |secret: &Value| {
            Some(format!(
                "{}.{}",
                text(&secret["data"]["token-id"])?,
                text(&secret["data"]["token-secret"])?
            ))
        };
        self.guest.list(SECRET, "kube-system").await.iter().filter_map(token).collect()
    }

    /// Runs `k3k-gate` on the namespace `team`.
    async fn cli(&self, args: &[&str]) -> Outcome {
        let mut command = k3k_gate(args);
        command.args(["-n", "team"]).env("KUBECONFIG", self.host.path("kubeconfig"));
        run(command, "").await
    }
}

/// A K3s token without its CA hash.
fn bare(token: &str) -> &str {
    token.rsplit("::").next().unwrap()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
