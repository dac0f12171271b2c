//! What `scripts/fuzz` runs. It is compiled only for fuzzing and for tests.

#![allow(clippy::panic, clippy::unwrap_used)]

use base64::prelude::*;
use serde_json::{Value, json};

use crate::admission::facts::HostFacts;
use crate::admission::{self, offline};
use crate::k3k::{Cluster, Quantity, Ranges, San};
use crate::k3s::K3sVersion;
use crate::settings::Settings;
use crate::text::is_invisible;
use crate::{manifest, webhook};

/// Feeds `input` to one target, and panics if the target does or if a property fails.
pub fn run(target: &str, input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    match target {
        "version" => {
            if let Some(version) = K3sVersion::from_image_tag(text) {
                assert!(text.starts_with(&version.to_string()));
            }
            judge(json!({"version": text}));
        }
        "san" => {
            if let Ok(san) = San::parse(text) {
                assert_eq!(San::parse(&san.to_string()), Ok(san));
            }
            judge(json!({"mode": "hcp", "tlsSANs": [text]}));
        }
        "ranges" => {
            if let Ok(ranges) = Ranges::parse(text) {
                assert_eq!(Ranges::parse(&ranges.to_string()), Ok(ranges));
            }
            judge(
                json!({"mode": "virtual", "clusterCIDR": text, "serviceCIDR": text, "clusterDNS": "10.0.0.1"}),
            );
        }
        "flags" => {
            let items: Vec<_> = text.split('\u{1}').collect();
            judge(json!({
                "mode": "virtual", "serverArgs": items, "agentArgs": items,
                "serverEnvs": [{"name": "A", "value": items.last()}],
            }));
        }
        "quantity" => {
            if let Some(nanos) =
                Quantity::from(text).nanos().filter(|_| !text.starts_with(['+', '-']))
            {
                assert_eq!(Quantity::from(format!("-{text}").as_str()).nanos(), Some(-nanos));
            }
        }
        "yaml" => {
            for document in manifest::documents(&manifest::decode(input)).flatten() {
                let object = document.root.to_json();
                for finding in
                    offline::admit(object, None, &HostFacts::default(), &Settings::default())
                        .findings
                {
                    document.root.locate(&finding.field);
                }
            }
        }
        "review" => review(input, text),
        _ => panic!("there is no target {target}"),
    }
}

fn judge(spec: Value) {
    let (cluster, _) = Cluster::salvage(&json!({"metadata": {"name": "a"}, "spec": spec}));
    for finding in admission::audit(&cluster, &HostFacts::default(), &Settings::default()) {
        assert!(!format!("{}{}", finding.field, finding.message()).contains(is_invisible));
    }
}

/// The input as a whole body, and then as a case in YAML, which gets past the envelope.
fn review(input: &[u8], text: &str) {
    webhook::answer_without_host(input);
    let Some(Ok(case)) = manifest::documents(text).next() else { return };
    let case = case.root.to_json();
    let object = |spec: &Value| json!({"metadata": case.get("metadata"), "spec": spec, "status": case.get("status")});
    let (Some(mut new), old) = (case.get("spec").map(object), case.get("old").map(object)) else {
        return;
    };
    let body = json!({"apiVersion": "admission.k8s.io/v1", "request": {
        "uid": "a", "kind": {"group": "k3k.io", "kind": "Cluster"},
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" }, "object": new, "oldObject": old,
    }});
    for reply in webhook::answer_without_host(body.to_string().as_bytes()) {
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        if let Some(patch) = reply.pointer("/response/patch").and_then(Value::as_str) {
            let patch: json_patch::Patch =
                serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut new, &patch).unwrap();
        }
    }
}

#[cfg(test)]
mod tests {
    /// The seeds, and every input that the fuzzer has ever failed on.
    #[test]
    fn known_inputs_pass_every_target() {
        let cases = include_str!("../tests/cases/admission.yaml")
            .lines()
            .filter_map(|line| line.strip_prefix("- "));
        for input in cases.chain(["v1.33.1-k3s1", "::1", "10.0.0.0/8", "1.5Gi"]) {
            for target in ["review", "version", "san", "ranges", "flags", "quantity", "yaml"] {
                super::run(target, input.as_bytes());
            }
        }
    }
}
