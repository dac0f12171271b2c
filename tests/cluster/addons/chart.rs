//! The chart's part: the CRD and the permissions.

use serde_json::{Value, json};

use crate::support::{ApiServer, k3k_gate, run, tool};

/// The ServiceAccount's, in the host's scratch folder.
pub const KUBECONFIG: &str = "account-kubeconfig";
const ON: &str = "config: {controllers: [addons]}";

async fn render(values: &str) -> Vec<Value> {
    let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/k3k-gate");
    let mut helm = tool("helm");
    helm.args(["template", "release", chart, "--namespace=default", "--values=-"]);
    serde_saphyr::from_multiple(&run(helm, values).await.ok()).unwrap()
}

/// Everything but the webhook configurations, which would call a Service.
pub async fn install(host: &ApiServer) {
    let mut objects = render(ON).await;
    objects.retain(|object| object.get("webhooks").is_none());
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    std::fs::write(host.path("release.json"), list.to_string()).unwrap();
    host.install_crds(&host.path("release.json")).await;
    let token = host.kubectl(&["create", "token", "k3k-gate"], "").await.ok();
    let mut kubeconfig = host.new_admin_kubeconfig();
    kubeconfig["users"][0]["user"] = json!({"token": token.trim()});
    std::fs::write(host.path(KUBECONFIG), kubeconfig.to_string()).unwrap();
}

#[tokio::test]
async fn has_the_current_crd_and_a_role_only_when_on() {
    let printed = run(k3k_gate(&["crds", "addons"]), "").await.ok();
    let stored = include_str!("../../../charts/k3k-gate/crds-optional/addons.yaml");
    assert!(
        printed == stored,
        "run: k3k-gate crds addons > charts/k3k-gate/crds-optional/addons.yaml"
    );

    assert!(!json!(render("{}").await).to_string().contains("guestaddons"));
    let on = render(ON).await;
    let crd = on.iter().find(|object| object["kind"] == "CustomResourceDefinition").unwrap();
    assert_eq!(crd["metadata"]["name"], "guestaddons.k3k-gate.io");
    assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
}
