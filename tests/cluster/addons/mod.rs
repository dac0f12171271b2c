//! Guest add-ons, with a real guest, and with the gate under the chart's RBAC.

mod admission;
mod bad_input;
mod chart;
mod credentials;
mod lifecycle;
mod pruning;

use std::fmt::Display;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::{ApiServer, GUESTS_ON_LOOPBACK, Gate, until, yaml};

const ADDON: &str = "k3k-gate.io/v1alpha1/GuestAddon";
const CONFIG_MAP: &str = "v1/ConfigMap";
const SECRET: &str = "v1/Secret";
const CRD: &str = "apiextensions.k8s.io/v1/CustomResourceDefinition";
const PASSES: &str = r#"k3k_gate_reconciles_total{controller="addons""#;
const ADDRESS: &str = "192.0.2.1";
const EDGE: &str = "{mode: hcp, tlsSANs: [192.0.2.1], expose: {nodePort: {serverPort: 30443}},
    serverArgs: [--flannel-backend=none, --disable-network-policy]}";

/// Its plural cannot be guessed from its kind.
const OCTOPUS_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: octopi.net.test}
spec:
  group: net.test
  scope: Cluster
  names: {kind: Octopus, plural: octopi}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
";

/// A host with the Cluster `team/edge`, its guest, and the reconciler.
struct World {
    host: ApiServer,
    guest: ApiServer,
    gate: Gate,
}

impl World {
    async fn start() -> Self {
        let (host, guest) = tokio::join!(ApiServer::host(), ApiServer::start(&[ADDRESS], &[]));
        chart::install(&host).await;
        host.create_cluster("edge", EDGE, &guest).await;
        let gate = start_gate(&host, "").await;
        Self { host, guest, gate }
    }

    async fn restart_gate(&mut self) {
        self.gate.process.signal("INT");
        self.gate.process.exited().await;
        self.gate = start_gate(&self.host, "").await;
    }

    /// Puts `text` into the ConfigMap `team/<name>`.
    async fn bundle(&self, name: &str, text: &str) {
        self.host.apply(object("ConfigMap", &format!("team/{name}"), "all.yaml", text)).await;
    }

    async fn addon(&self, name: &str, spec: &str) {
        self.host.apply(addon(name, spec)).await;
    }

    async fn ready(&self, name: &str, expected: &str) -> String {
        self.host.condition(ADDON, &format!("team/{name}"), "Ready", expected).await
    }

    /// Waits for a reason, with a message that holds `words`.
    async fn says(&self, name: &str, expected: &str, words: &str) {
        until(words, async || {
            let message = self.ready(name, expected).await;
            if message.contains(words) { Ok(()) } else { Err(message) }
        })
        .await;
    }

    async fn status(&self, name: &str) -> Value {
        self.host.get(ADDON, &format!("team/{name}")).await.unwrap()["status"].clone()
    }

    /// Waits until the guest's object has `expected` at `pointer`.
    async fn guest_has(&self, kind: &str, object: &str, pointer: &str, expected: Value) {
        until(&format!("{pointer} of {object} to be {expected}"), async || {
            let live = self.guest.get(kind, object).await.unwrap_or_default();
            if live.pointer(pointer).unwrap_or(&Value::Null) == &expected {
                Ok(())
            } else {
                Err(live)
            }
        })
        .await;
    }

    /// Has the add-on looked at again, twice over so that a whole pass lies within the call.
    async fn nudge(&self, name: &str) {
        for _ in 0..2 {
            let passes = async || self.gate.metric(PASSES).await;
            let before = passes().await;
            let nudge = json!({"metadata": {"annotations": {"nudge": jiff::Timestamp::now()}}});
            self.host.patch(ADDON, &format!("team/{name}"), nudge).await;
            until("a pass", async || (passes().await > before).then_some(()).ok_or(before)).await;
        }
    }

    /// Nothing that more people can read than the Secrets may hold `secret`.
    async fn never_shows(&self, secret: &str) {
        let events = self.host.list("events.k8s.io/v1/Event", "team").await;
        let shown = json!([self.host.list(ADDON, "team").await, events, self.gate.process.log()]);
        for form in [secret.to_owned(), BASE64_STANDARD.encode(secret)] {
            assert!(!shown.to_string().contains(&form), "{shown}");
        }
    }
}

async fn start_gate(host: &ApiServer, settings: &str) -> Gate {
    let settings = format!("{GUESTS_ON_LOOPBACK}\ncontrollers: [addons]\n{settings}");
    let gate = Gate::on(host).env("KUBECONFIG", host.path(chart::KUBECONFIG));
    gate.args(&["--log-level=debug"]).settings(&settings).start().await
}

async fn gone(server: &ApiServer, kind: &str, object: &str) {
    until(&format!("{object} to go"), async || server.get(kind, object).await.map_or(Ok(()), Err))
        .await;
}

/// For the Cluster `edge`, unless `spec` names another.
fn addon(name: &str, spec: &str) -> Value {
    let mut addon = json!({
        "apiVersion": "k3k-gate.io/v1alpha1", "kind": "GuestAddon",
        "metadata": {"name": name, "namespace": "team"}, "spec": {"clusterName": "edge"},
    });
    json_patch::merge(&mut addon["spec"], &yaml(&format!("{{{spec}}}")));
    addon
}

/// A ConfigMap or Secret with one key.
fn object(kind: &str, object: &str, key: &str, value: &str) -> Value {
    let (namespace, name) = object.split_once('/').unwrap();
    let field = if kind == "Secret" { "stringData" } else { "data" };
    let metadata = json!({"name": name, "namespace": namespace});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, field: {key: value}})
}

fn map(name: &str, value: &str) -> String {
    object("ConfigMap", name, "key", value).to_string()
}

fn namespace(name: &str) -> String {
    format!("apiVersion: v1\nkind: Namespace\nmetadata: {{name: {name}}}")
}

fn documents(documents: &[&dyn Display]) -> String {
    documents.iter().map(|document| format!("---\n{document}\n")).collect()
}
