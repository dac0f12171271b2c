//! Private access: a NetBird proxy in front of a guest's API.
//!
//! No pod runs. The tests play the kubelet, the proxy and NetBird's operator.

mod admission;
mod faults;
mod life;
mod pod;

use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::*;
use serde_json::{Value, json};

use self::pod::Pod;
use crate::support::{ApiServer, GUESTS_ON_LOOPBACK, Gate, eventually, run, tool, until, yaml};

const ACCESS: &str = "k3k-gate.io/v1alpha1/PrivateAccess";
const DEPLOYMENT: &str = "apps/v1/Deployment";
const ROLE: &str = "rbac.authorization.k8s.io/v1/ClusterRole";
const VPN: &str = "team/vpn";
/// Each of the host objects that are made for it.
const PROXY: &str = "team/private-access-vpn";
const API_KEY: &str = "nbp_apikey$(SETUP_KEY)";
const SETUP_KEY: &str = "A1B2-SETUP-KEY";

/// What the chart renders with these `controllers` on.
async fn chart(controllers: &str) -> Vec<Value> {
    let mut helm = tool("helm");
    helm.args(["template", concat!(env!("CARGO_MANIFEST_DIR"), "/charts/k3k-gate"), "--values=-"]);
    helm.arg("--namespace=default");
    let rendered = run(helm, format!("config: {{controllers: [{controllers}]}}")).await.ok();
    serde_saphyr::from_multiple(&rendered).unwrap()
}

/// A host with the chart's CRD and RBAC, and no webhook yet.
async fn host() -> ApiServer {
    let host = ApiServer::host().await;
    for object in chart("private-access").await {
        if object.get("webhooks").is_none() {
            host.apply(object).await;
        }
    }
    eventually("the CRD", async || {
        host.raw("/apis/k3k-gate.io/v1alpha1/privateaccesses").await.ok()
    })
    .await;
    host
}

/// Runs as the chart's ServiceAccount.
async fn gate(host: &ApiServer, settings: &str, args: &[&str]) -> Gate {
    let settings = format!("{{controllers: [private-access], {GUESTS_ON_LOOPBACK}, {settings}}}");
    let token = host.kubectl(&["create", "token", "k3k-gate"], "").await.ok();
    let (mut account, kubeconfig) = (host.new_admin_kubeconfig(), host.path("account"));
    account["users"][0]["user"] = json!({"token": token.trim()});
    std::fs::write(&kubeconfig, account.to_string()).unwrap();
    Gate::on(host).env("KUBECONFIG", kubeconfig).settings(&settings).args(args).start().await
}

/// The example, in `team`, with `changes` merged into it.
fn manifest(changes: &str) -> Value {
    let mut object = yaml(include_str!("../../../examples/private-access.yaml"));
    object["metadata"]["namespace"] = "team".into();
    json_patch::merge(&mut object, &yaml(changes));
    object
}

struct World {
    host: ApiServer,
    guest: ApiServer,
}

impl World {
    async fn new(guest_flags: &[&str]) -> Self {
        let (host, guest) = tokio::join!(host(), ApiServer::start(&[], guest_flags));
        Self { host, guest }
    }

    async fn set_secret(&self, object: &str, key: &str, value: &str) {
        let data = json!({key: BASE64_STANDARD.encode(value)});
        if self.host.get("v1/Secret", object).await.is_some() {
            self.host.patch("v1/Secret", object, json!({"data": data})).await;
        } else {
            let (namespace, name) = object.split_once('/').unwrap();
            let metadata = json!({"name": name, "namespace": namespace});
            let secret =
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data});
            self.host.apply(secret).await;
        }
        self.nudge().await;
    }

    async fn change(&self, spec: &str) {
        self.host.patch(ACCESS, VPN, format!("spec: {spec}")).await;
    }

    /// Brings forward the pass that the timer would make.
    async fn nudge(&self) {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        self.host.patch(ACCESS, VPN, format!("metadata: {{annotations: {{n: '{count}'}}}}")).await;
    }

    async fn ready(&self, expected: &str) -> String {
        self.host.condition(ACCESS, VPN, "Ready", expected).await
    }

    /// For a message that changes while the reason does not.
    async fn says(&self, expected: &str, part: &str) {
        until(part, async || {
            let message = self.ready(expected).await;
            if message.contains(part) { Ok(()) } else { Err(message) }
        })
        .await;
    }

    async fn set_available(&self, pods: u32) {
        let status = json!({"replicas": 3, "readyReplicas": pods, "availableReplicas": pods});
        self.host.patch_status(DEPLOYMENT, PROXY, status).await;
    }

    /// A pod of the Deployment as it is now.
    async fn pod(&self) -> Pod {
        Pod::start(&self.host, self.host.get(DEPLOYMENT, PROXY).await.unwrap()).await
    }

    /// A pod of the rollout that replaces `old`.
    async fn pod_after(&self, old: &Pod) -> Pod {
        let is_rolled = |pod: &Pod| pod.template != old.template;
        eventually("a rollout", async || Some(self.pod().await).filter(is_rolled)).await
    }

    /// Waits until the guest gives this answer to a request from a user in `groups`.
    async fn answers(&self, pod: &Pod, groups: &[&str], path: &str, expected: u16) {
        until(&format!("{groups:?} to get {expected} for {path}"), async || {
            let code = pod.forward(&self.guest, groups, path).await;
            if code == expected { Ok(()) } else { Err(code) }
        })
        .await;
    }

    async fn delete(&self, object: &str) {
        self.host.delete(ACCESS, object).await;
        eventually("it to go", async || {
            self.host.get(ACCESS, object).await.is_none().then_some(())
        })
        .await;
    }
}
