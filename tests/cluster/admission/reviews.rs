//! Reviews sent straight to the webhook: what no healthy API server would send, and the largest that one can.

use base64::prelude::*;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::cluster;
use crate::support::Gate;
use crate::support::client::Client;

pub fn review(new: &Value, old: Option<&Value>) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "the-uid", "kind": {"group": "k3k.io", "version": "v1beta1", "kind": "Cluster"}, "namespace": "team",
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" }, "userInfo": {"username": "somebody"},
        "object": new, "oldObject": old,
    }})
}

pub async fn post(gate: &Gate, path: &str, body: impl Into<Bytes>) -> (u16, String) {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(
        Client::of(gate).connect().await.unwrap(),
    ))
    .await
    .unwrap();
    tokio::spawn(connection);
    let request = hyper::Request::post(path)
        .header("host", "localhost")
        .body(Full::new(body.into()))
        .unwrap();
    let (head, body) = sender.send_request(request).await.unwrap().into_parts();
    (
        head.status.as_u16(),
        String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap(),
    )
}

async fn response(gate: &Gate, path: &str, review: &Value) -> Value {
    let (status, body) = post(gate, path, review.to_string()).await;
    assert_eq!(status, 200, "{body}");
    serde_json::from_str::<Value>(&body).unwrap()["response"].take()
}

#[tokio::test]
async fn a_malformed_review_gets_a_400() {
    let gate = Gate::alone().start().await;
    let with = |pointer: &str, value: Value| {
        let mut review = review(&cluster("edge", "{}"), None);
        *review.pointer_mut(pointer).unwrap() = value;
        review.to_string().into_bytes()
    };
    let deep = String::from_utf8(with("/request/object/spec", "DEEP".into())).unwrap();
    let deep = deep.replace("\"DEEP\"", &format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)));
    for body in [
        Vec::new(),
        b"\xff\xfe".to_vec(),
        b"{}".to_vec(),
        b"[]".to_vec(),
        deep.into_bytes(),
        with("/apiVersion", "admission.k8s.io/v1beta1".into()),
        with("/request", Value::Null),
        with("/request/uid", "".into()),
        with("/request/object", Value::Null),
        with("/request/operation", "UPDATE".into()),
    ] {
        for path in ["/mutate", "/validate"] {
            let (status, reason) = post(&gate, path, body.clone()).await;
            assert!(
                status == 400 && reason.len() > 10,
                "{status} {reason} for {:.200}",
                String::from_utf8_lossy(&body)
            );
        }
    }
    assert_eq!(
        gate.metric("k3k_gate_reviews_total{route=\"mutate\",result=\"malformed\"").await,
        10.0
    );
}

#[tokio::test]
async fn what_is_not_ours_to_judge_passes_untouched() {
    let gate = Gate::alone().start().await;
    let wrong = review(&cluster("edge", "{version: x}"), None);
    let with = |key: &str, value: Value| {
        let mut review = wrong.clone();
        review["request"][key] = value;
        review
    };
    for review in [
        with("operation", "DELETE".into()),
        with("subResource", "status".into()),
        with("kind", json!({"group": "cluster.x-k8s.io", "version": "v1beta2", "kind": "Cluster"})),
        with("object", cluster("edge", "{mode: hcp, servers: '3'}")),
        with("object", cluster("edge", "7")),
    ] {
        for path in ["/mutate", "/validate"] {
            assert_eq!(
                response(&gate, path, &review).await,
                json!({"uid": "the-uid", "allowed": true}),
                "{review}"
            );
        }
    }
}

#[tokio::test]
async fn the_patch_applies_to_the_object_as_it_was_sent() {
    let gate = Gate::alone().start().await;
    for mut object in [
        json!({"metadata": {"name": "edge"}}),
        json!({"metadata": {"name": "edge", "annotations": null}, "spec": null}),
        json!({"metadata": {"annotations": {"a/b": "c"}}, "spec": {"mode": "hcp", "expose": null, "tlsSANs": null, "later": [null]}}),
    ] {
        let sent = object.clone();
        let response = response(&gate, "/mutate", &review(&object, None)).await;
        assert_eq!(response["patchType"], "JSONPatch");
        let patch: json_patch::Patch = serde_json::from_slice(
            &BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap(),
        )
        .unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
        assert!(
            object["metadata"]["annotations"]["k3k-gate.io/config-hash"].is_string(),
            "{object}"
        );
        for pointer in ["/spec/later", "/metadata/annotations/a~1b"] {
            assert_eq!(object.pointer(pointer), sent.pointer(pointer));
        }
    }
}

#[tokio::test]
async fn huge_inputs_get_short_answers() {
    let gate = Gate::alone().start().await;
    let many = |item: fn(usize) -> String| Value::from_iter((0..50_000).map(item));
    let mut object = cluster("edge", "{}");
    object["spec"] = json!({"tlsSANs": many(|n| format!("\u{1b}[2J{n}")), "serverArgs": many(|n| format!("--flag-{n}"))});
    object["spec"]["serverArgs"][0] = format!("--{}", "é".repeat(250_000)).into();

    let response =
        response(&gate, "/validate", &review(&object, Some(&cluster("edge", "{}")))).await;
    let causes = response["status"]["details"]["causes"].as_array().unwrap();
    assert_eq!(causes.len(), 101);
    assert!(causes[100]["message"].as_str().unwrap().starts_with("and 49900 more"));
    assert!(
        response["warnings"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .as_str()
            .unwrap()
            .contains("more warnings")
    );
    let text = response.to_string();
    assert!(text.len() < 64 * 1024 && !text.contains("\\u001b"), "{}", text.len());
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_before_it_is_sent() {
    let gate = Gate::alone().start().await;
    let mut stream = Client::of(&gate).connect().await.unwrap();
    stream
        .write_all(
            b"POST /validate HTTP/1.1\r\nhost: localhost\r\ncontent-length: 16777217\r\n\r\n",
        )
        .await
        .unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}
