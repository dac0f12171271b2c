//! What the API server's schema check would say: wrong types and unknown fields.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::{Findings, Rule};
use crate::k3k::Quantity;
use crate::text::{nearest, plain, quoted};

/// A JSON Schema of k3k's Cluster. Kubernetes' own types come from `k8s-openapi`.
static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let mut types = SchemaGenerator::default();
    let object = |fields: Value| json!({"type": "object", "properties": fields});
    let list = |item: &Value| json!({"type": "array", "items": item});
    let map = |value: &Value| json!({"type": "object", "additionalProperties": value});
    let [text, count, switch] = ["string", "integer", "boolean"].map(|kind| json!({"type": kind}));

    let ports = object(json!({"serverPort": count, "etcdPort": count}));
    let ca = object(json!({"secretName": text}));
    let sync = object(json!({"enabled": switch, "selector": map(&text)}));
    let quantity = json!({"$ref": QUANTITY});
    let variables = list(&types.subschema_for::<core::EnvVar>().into());
    let resources = types.subschema_for::<core::ResourceRequirements>();
    let affinity = types.subschema_for::<core::Affinity>();

    let persistence =
        json!({"type": text, "storageClassName": text, "storageRequestSize": quantity});
    let expose = json!({
        "annotations": map(&text), "loadBalancer": ports, "nodePort": ports,
        "ingress": object(json!({"annotations": map(&text), "ingressClassName": text})),
    });
    let mount = json!({
        "name": text, "secretName": text, "mountPath": text, "subPath": text, "optional": switch,
        "role": {"type": "string", "enum": ["server", "agent", "all"]},
        "defaultMode": count, "items": list(&types.subschema_for::<core::KeyToPath>().into()),
    });
    let sources = json!({
        "serverCA": ca, "clientCA": ca, "requestHeaderCA": ca,
        "etcdServerCA": ca, "etcdPeerCA": ca, "serviceAccountToken": ca,
    });
    let syncs = json!({
        "services": sync, "configMaps": sync, "secrets": sync,
        "persistentVolumeClaims": sync, "priorityClasses": sync, "storageClasses": sync,
        "ingresses": object(json!({"enabled": switch, "selector": map(&text), "disableTLSSecretTranslation": switch})),
    });
    let spec = json!({
        "mode": text, "version": text, "servers": count, "agents": count,
        "clusterCIDR": text, "serviceCIDR": text, "clusterDNS": text, "tlsSANs": list(&text),
        "persistence": object(persistence), "expose": object(expose), "sync": object(syncs),
        "serverArgs": list(&text), "agentArgs": list(&text), "serverEnvs": variables, "agentEnvs": variables,
        "tokenSecretRef": types.subschema_for::<core::SecretReference>(),
        "addons": list(&object(json!({"secretRef": text, "secretNamespace": text}))),
        "secretMounts": list(&object(mount)),
        "customCAs": object(json!({"enabled": switch, "sources": object(sources)})),
        "serverLimit": map(&quantity), "workerLimit": map(&quantity),
        "serverResources": resources, "workerResources": resources,
        "serverAffinity": affinity, "agentAffinity": affinity,
        "nodeSelector": map(&text), "priorityClass": text, "runtimeClassName": text,
        "mirrorHostNodes": switch, "hostUsers": switch,
        "securityContext": types.subschema_for::<core::SecurityContext>(),
        "podSecurityContext": types.subschema_for::<core::PodSecurityContext>(),
    });
    let fields = json!({
        "apiVersion": text, "kind": text, "metadata": types.subschema_for::<ObjectMeta>(),
        "spec": object(spec), "status": {},
    });
    let mut schema =
        json!({"type": "object", "properties": fields, "$defs": types.take_definitions(false)});
    // k3k builds on a newer Kubernetes than the oldest that we support.
    let newer = json!({"io.k8s.api.core.v1.EnvVarSource": {"properties": {"fileKeyRef": {"type": "object"}}}});
    json_patch::merge(&mut schema, &json!({"$defs": newer}));
    schema
});

const QUANTITY: &str = "#/$defs/io.k8s.apimachinery.pkg.api.resource.Quantity";

/// Reports what does not fit the schema, and removes it, along with fields that are `null`.
pub fn prune(cluster: &mut Value, found: &mut Findings) {
    fits(cluster, &SCHEMA, "", found);
}

fn fits(value: &mut Value, schema: &Value, field: &str, found: &mut Findings) -> bool {
    let reference = schema.get("$ref").or(schema.pointer("/allOf/0/$ref")).and_then(Value::as_str);
    let mismatch = match reference {
        Some(QUANTITY) => quantity_mismatch(value),
        Some(reference) => {
            let target = SCHEMA.pointer(reference.trim_start_matches('#'));
            return target.is_none_or(|target| fits(value, target, field, found));
        }
        None => type_mismatch(value, schema),
    };
    if let Some((problem, fix)) = mismatch {
        found.add(Rule::TypeInvalid, field, problem, fix);
        return false;
    }
    match (value, schema.get("items")) {
        (Value::Array(items), Some(item_schema)) => {
            // Dropping one item would shift the others, so a misfit takes the whole list with it.
            let items = items.iter_mut().enumerate();
            items
                .filter_map(|(index, item)| {
                    (!fits(item, item_schema, &format!("{field}[{index}]"), found)).then_some(())
                })
                .count()
                == 0
        }
        (Value::Object(fields), _) => {
            fields.retain(|key, value| {
                !value.is_null() && field_fits(key, value, schema, field, found)
            });
            true
        }
        _ => true,
    }
}

fn field_fits(
    key: &str,
    value: &mut Value,
    schema: &Value,
    parent: &str,
    found: &mut Findings,
) -> bool {
    if let Some(value_schema) = schema.get("additionalProperties") {
        return fits(value, value_schema, &format!("{parent}[{}]", plain(key)), found);
    }
    let Some(Value::Object(known)) = schema.get("properties") else { return true };
    let field =
        if parent.is_empty() { plain(key).to_string() } else { format!("{parent}.{}", plain(key)) };
    if let Some(field_schema) = known.get(key) {
        return fits(value, field_schema, &field, found);
    }
    let belongs_to_spec =
        SCHEMA.pointer("/properties/spec/properties").is_some_and(|spec| spec.get(key).is_some());
    let fix = match nearest(key, known.keys().map(String::as_str)) {
        Some(near) => format!("did you mean {near}?"),
        None if belongs_to_spec => {
            "it belongs directly under spec, so check its indentation".into()
        }
        None => "remove it, unless your k3k is newer than this k3k-gate".into(),
    };
    found.add(Rule::FieldUnknown, field, format!("k3k has no field {} here", quoted(key)), fix);
    false
}

fn type_mismatch(value: &Value, schema: &Value) -> Option<(String, String)> {
    let is_int32 = value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let is_int64 = value.is_i64() && schema.get("format").is_some_and(|format| format == "int64");
    let (needed, fix) = match (schema.get("type")?.as_str()?, value) {
        ("string", Value::String(text)) => {
            let choices = schema
                .get("enum")
                .filter(|choices| choices.as_array().is_some_and(|all| !all.contains(value)))?;
            return Some((
                format!("{} is not allowed here", quoted(text)),
                format!("write one of {choices}"),
            ));
        }
        ("boolean", Value::Bool(_)) | ("array", Value::Array(_)) | ("object", Value::Object(_)) => {
            return None;
        }
        ("integer", _) if is_int32 || is_int64 => return None,
        ("string", Value::Number(_) | Value::Bool(_)) => ("a string", "put it in quotes"),
        ("string", _) => ("a string", "write one value, in quotes if it has a colon"),
        ("integer", Value::Number(_)) => ("a 32-bit whole number", "write a smaller or whole one"),
        ("integer", _) => ("a whole number", "write one, without quotes"),
        ("boolean", _) => ("a boolean", "write true or false, without quotes"),
        ("array", _) => ("a list", "start each item with \"- \""),
        ("object", _) => ("a mapping", "write its fields below it, or {} for none"),
        _ => return None,
    };
    Some((format!("{} stands where {needed} is needed", described(value)), fix.into()))
}

fn quantity_mismatch(value: &Value) -> Option<(String, String)> {
    let (shown, fix) = match value {
        Value::String(text) if Quantity::from(text.as_str()).nanos().is_some() => return None,
        Value::Number(number) if number.is_i64() => return None,
        Value::Number(_) => (described(value), "put it in quotes"),
        Value::String(text) => (quoted(text).to_string(), "write one such as 500m, 2G or 2Gi"),
        _ => (described(value), "write one such as 500m, 2G or 2Gi"),
    };
    Some((format!("{shown} is not a quantity that k3k's CRD takes"), fix.into()))
}

/// A string is not shown: misplaced arguments may hold a password.
fn described(value: &Value) -> String {
    match value {
        Value::Null => "an empty value".into(),
        Value::Bool(switch) => format!("the boolean {switch}"),
        Value::Number(number) => format!("the number {number}"),
        Value::String(text) if text.len() <= 8 => format!("the string {}", quoted(text)),
        Value::String(_) => "a string".into(),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a mapping".into(),
    }
}
