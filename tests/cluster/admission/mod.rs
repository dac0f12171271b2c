//! The webhook, behind a real API server and on its own.

mod cases;
mod host;
mod kubectl;
mod reviews;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::{ApiServer, CLUSTER, Gate, Outcome, yaml};

fn case_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(name)
}

/// An API server that holds `tests/cases/host.yaml`.
async fn furnished_host() -> ApiServer {
    let host = ApiServer::host().await;
    host.kubectl(&["apply", "-f", case_file("host.yaml").to_str().unwrap()], "").await.ok();
    host
}

async fn webhook_on(host: &ApiServer, settings: &str) -> Gate {
    let gate = Gate::on(host).args(&["--only=webhook"]).settings(settings).start().await;
    gate.register(host).await;
    gate
}

fn cluster(name: &str, spec: &str) -> Value {
    json!({
        "apiVersion": "k3k.io/v1beta1", "kind": "Cluster",
        "metadata": {"name": name, "namespace": "team"}, "spec": yaml(spec),
    })
}

async fn dry_run(host: &ApiServer, manifest: &Value) -> Outcome {
    host.kubectl(&["create", "--dry-run=server", "--validate=false", "-f-"], &manifest.to_string())
        .await
}
