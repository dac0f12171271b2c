//! Rolls a workload when a Secret in its environment changes: a container reads that only once.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};

use super::kind::ObjectId;

const ANNOTATION: &str = "k3k-gate.io/secret-versions";

/// The resourceVersion in the guest of each of an add-on's Secrets, by namespace and name.
#[derive(Default)]
pub struct SecretVersions(HashMap<(String, String), String>);

impl SecretVersions {
    pub fn record(&mut self, id: &ObjectId, version: Option<&str>) {
        if let Some(version) = version.filter(|_| id.is_core("Secret")) {
            self.0.insert((id.namespace().into(), id.name.clone()), version.into());
        }
    }

    /// Writes the versions of the Secrets that a workload's environment reads into its pod template.
    pub fn stamp(&self, id: &ObjectId, manifest: &mut Value) {
        let template = manifest.pointer_mut("/spec/template").filter(|_| id.group() == "apps");
        let Some(template) = template else { return };
        let containers = items(template, "/spec/containers");
        let names = containers.chain(items(template, "/spec/initContainers")).flat_map(|one| {
            let keys = items(one, "/env").map(|env| env.pointer("/valueFrom/secretKeyRef/name"));
            keys.chain(items(one, "/envFrom").map(|from| from.pointer("/secretRef/name")))
        });
        let versions = names.filter_map(|name| {
            let name = name?.as_str()?;
            Some(format!("{name}={}", self.0.get(&(id.namespace().into(), name.into()))?))
        });
        let versions = Vec::from_iter(versions.collect::<BTreeSet<_>>()).join(",");
        if !versions.is_empty() {
            json_patch::merge(
                template,
                &json!({"metadata": {"annotations": {ANNOTATION: versions}}}),
            );
        }
    }
}

fn items<'a>(value: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}
