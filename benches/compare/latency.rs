//! What a user waits for: a dry-run create through a real API server.

use std::fs;
use std::time::Instant;

use base64::prelude::*;
use kube::api::{DynamicObject, PostParams};
use serde_json::json;

use crate::reviews::{furnished_host, opa_beside, webhook_on};
use crate::support::{eventually, yaml};
use crate::{file, quantile, target};

const SAMPLES: usize = 3000;
/// Each has a namespace of its own, so that they can take turns on one API server.
const SETUPS: [&str; 5] = ["none", "cel", "opa", "validate", "both"];

pub async fn through_the_api_server() {
    let host = furnished_host().await;
    let gate = webhook_on(&host).await;
    let (_opa, opa_port) = opa_beside(&gate).await;
    for namespace in SETUPS {
        host.apply(
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        )
        .await;
    }
    for (kind, name, port, path, namespaces) in [
        ("Mutating", "mutate", gate.port, "mutate", &["both"][..]),
        ("Validating", "validate", gate.port, "validate", &["validate", "both"]),
        ("Validating", "opa", opa_port, "", &["opa"]),
    ] {
        let selector =
            json!({"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces});
        host.apply(json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{kind}WebhookConfiguration"),
            "metadata": {"name": name},
            "webhooks": [{
                "name": format!("{name}.example.com"),
                "admissionReviewVersions": ["v1"], "sideEffects": "None",
                "rules": [{
                    "apiGroups": ["k3k.io"], "apiVersions": ["v1beta1"],
                    "resources": ["clusters"], "operations": ["CREATE"],
                }],
                "namespaceSelector": {"matchExpressions": [selector]},
                "clientConfig": {
                    "url": format!("https://127.0.0.1:{port}/{path}"),
                    "caBundle": BASE64_STANDARD.encode(&gate.ca.0.certificate),
                },
            }],
        }))
        .await;
    }
    host.kubectl(&["apply", "-f", &file("benches/policy.yaml")], "").await.ok();

    let manifest = yaml(&fs::read_to_string(file("benches/cluster.yaml")).unwrap());
    let right: DynamicObject = serde_json::from_value(manifest).unwrap();
    let mut wrong = right.clone();
    wrong.data["spec"]["version"] = "x".into();
    let apis = SETUPS.map(|namespace| host.api("k3k.io/v1beta1/Cluster", namespace));
    let dry_run = PostParams { dry_run: true, field_manager: None };
    for api in &apis[1..] {
        let refusal = async || {
            api.create(&dry_run, &wrong)
                .await
                .err()
                .filter(|error| error.to_string().contains("version-invalid"))
        };
        eventually("each setup to refuse a wrong Cluster", refusal).await;
    }

    let mut times = SETUPS.map(|_| Vec::new());
    for _ in 0..SAMPLES {
        for (api, times) in apis.iter().zip(&mut times) {
            let start = Instant::now();
            api.create(&dry_run, &right).await.unwrap();
            times.push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    for (name, times) in SETUPS.iter().zip(&times) {
        println!(
            "{name:<9} p50 {:.2} ms, p99 {:.2} ms",
            quantile(times, 0.5),
            quantile(times, 0.99)
        );
    }
    let [none, _, opa, validate, both] = times.map(|times| quantile(&times, 0.5));
    target("what our validation adds over what OPA's adds", (validate - none) / (opa - none), 1.0);
    target("what both webhooks add over no admission", (both - none) / none, 0.25);
}
