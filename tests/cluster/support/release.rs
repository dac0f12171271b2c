//! The chart, through real Helm.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{ApiServer, Outcome, run, tool};

pub const NAMESPACE: &str = "gate";
pub const ACCOUNT: &str = "system:serviceaccount:gate:k3k-gate";
pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/k3k-gate");

pub async fn template(values: &str) -> Outcome {
    let mut helm = tool("helm");
    helm.args(["template", "release", CHART, "--namespace", NAMESPACE, "--values=-"]);
    run(helm, values).await
}

/// The objects that the chart renders.
pub struct Release(pub Vec<Value>);

impl Release {
    pub async fn render(values: &str) -> Self {
        Self(serde_saphyr::from_multiple(&template(values).await.ok()).unwrap())
    }

    /// The object of this kind that is named k3k-gate.
    pub fn object(&self, kind: &str) -> &Value {
        let is_it =
            |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == "k3k-gate";
        self.0.iter().find(is_it).unwrap_or_else(|| panic!("no {kind}"))
    }

    pub fn without_webhooks(mut self) -> Self {
        self.0.retain(|object| object.get("webhooks").is_none());
        self
    }

    /// Has the API server call a port on loopback, since no node runs the Service.
    pub fn calling(mut self, port: u16) -> Self {
        let lists = self.0.iter_mut().filter_map(|object| object.get_mut("webhooks"));
        for webhook in lists.flat_map(|list| list.as_array_mut().unwrap()) {
            let path = webhook["clientConfig"]["service"]["path"].as_str().unwrap();
            webhook["clientConfig"] = json!({"url": format!("https://127.0.0.1:{port}{path}")});
            webhook["timeoutSeconds"] = 30.into();
        }
        self
    }

    /// Server-side and unforced, as Helm applies. Unknown fields and warnings fail.
    pub async fn apply(&self, host: &ApiServer) {
        let labels = "{pod-security.kubernetes.io/warn: restricted}";
        host.apply(format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {NAMESPACE}, labels: {labels}}}}}"
        ))
        .await;
        let list = json!({"apiVersion": "v1", "kind": "List", "items": self.0});
        let args = ["apply", "--server-side", "--warnings-as-errors", "--filename=-"];
        host.kubectl(&args, &list.to_string()).await.ok();
    }
}

/// A kubeconfig with a token of the chart's ServiceAccount.
pub async fn account_kubeconfig(host: &ApiServer) -> PathBuf {
    let token = host.kubectl(&["create", "token", "k3k-gate", "-n", NAMESPACE], "").await.ok();
    let mut kubeconfig = host.new_admin_kubeconfig();
    kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
    kubeconfig["contexts"][0]["context"]["namespace"] = NAMESPACE.into();
    let path = host.path("account-kubeconfig");
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    path
}
