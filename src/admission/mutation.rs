//! Repairs, defaults and the rendered config, as a patch against the raw JSON.

use json_patch::Patch;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::defaults::{self, Declared};
use super::facts::HostFacts;
use super::{Finding, Findings, Rule, repairs};
use crate::k3k::spec::Spec;
use crate::k3k::{Cluster, annotations};
use crate::k3s::config::{Inputs, Server, ServerConfig};
use crate::settings::Settings;
use crate::text::sha256_hex;

/// A quarter of what all of an object's annotations may take.
const CONFIG_LIMIT: usize = 64 * 1024;

pub struct Mutation {
    pub patch: Patch,
    /// The Cluster with the patch applied.
    pub cluster: Cluster,
    pub findings: Vec<Finding>,
}

/// A Cluster being edited. Edits go to the raw `spec`, so unknown fields come through untouched.
pub(super) struct Draft {
    /// Reflects the edits up to the last [`Self::reread`].
    pub cluster: Cluster,
    spec: Value,
    is_edited: bool,
}

impl Draft {
    /// The value at a path of keys below `spec`. As for k3k, an empty list is as good as none.
    pub fn get(&self, path: &[&str]) -> Option<&Value> {
        path.iter()
            .try_fold(&self.spec, |value, key| value.get(key))
            .filter(|value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty))
    }

    /// Adds missing parents.
    pub fn set(&mut self, path: &[&str], value: impl Into<Value>) {
        let slot = path.iter().try_fold(&mut self.spec, |parent, key| {
            if parent.is_null() {
                *parent = Map::new().into();
            }
            Some(parent.as_object_mut()?.entry(*key).or_insert(Value::Null))
        });
        if let Some(slot) = slot {
            *slot = value.into();
            self.is_edited = true;
        }
    }

    pub fn remove(&mut self, path: &[&str]) {
        if let Some((key, parents)) = path.split_last()
            && let Some(Value::Object(parent)) =
                parents.iter().try_fold(&mut self.spec, |value, key| value.get_mut(key))
        {
            self.is_edited |= parent.remove(*key).is_some();
        }
    }

    pub fn reread(&mut self) {
        if std::mem::take(&mut self.is_edited) {
            let salvage = |_| Cluster::salvage(&json!({"spec": self.spec})).0.spec;
            self.cluster.spec = Spec::deserialize(&self.spec).unwrap_or_else(salvage);
        }
    }
}

/// The parts of the raw object that a patch may touch, or that say who wrote what.
#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    metadata: Option<Metadata<'a>>,
    spec: Option<Map<String, Value>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    annotations: Option<Annotations<'a>>,
    managed_fields: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Annotations<'a> {
    #[serde(rename = "k3k-gate.io/k3s-config")]
    config: Option<String>,
    #[serde(rename = "k3k-gate.io/config-hash")]
    hash: Option<String>,
    #[serde(rename = "k3k-gate.io/defaulted")]
    defaulted: Option<String>,
    #[serde(borrow, rename = "kubectl.kubernetes.io/last-applied-configuration")]
    last_applied: Option<&'a RawValue>,
}

/// `cluster` is `object`, parsed. Fails if `object` has a shape that only the schema should judge.
pub fn mutate(
    object: &str,
    cluster: Cluster,
    old: Option<&Cluster>,
    host: &HostFacts,
    settings: &Settings,
) -> serde_json::Result<Mutation> {
    if cluster.is_terminating() && old.is_some() {
        return Ok(Mutation { patch: Patch::default(), cluster, findings: Vec::new() });
    }
    let Outline { metadata, spec } = serde_json::from_str(object)?;
    let declared = Declared {
        last_applied: metadata
            .as_ref()
            .and_then(|metadata| metadata.annotations.as_ref()?.last_applied),
        managed_fields: metadata.as_ref().and_then(|metadata| metadata.managed_fields),
    };
    let spec = spec.map_or(Value::Null, Value::Object);
    let before = patchable(
        metadata.map(|metadata| {
            metadata.annotations.map(|ours| [ours.config, ours.hash, ours.defaulted])
        }),
        spec.clone(),
    );

    let mut found = Findings::default();
    let mut draft = Draft { cluster, spec, is_edited: false };
    repairs::apply(&mut draft, old, &mut found);
    let defaulted =
        defaults::apply(&mut draft, old, declared, host, &settings.defaults, &mut found);
    let Draft { cluster, spec, .. } = draft;

    let host_range = host.service_range().map(|range| range.to_string());
    let inputs = Inputs { host_service_cidr: host_range.as_deref(), ..Inputs::default() };
    let config = ServerConfig::render(&cluster, Server::First, inputs).to_yaml();
    let fits = config.len() <= CONFIG_LIMIT;
    if !fits && old.is_none_or(|old| old.spec != cluster.spec) {
        let problem =
            format!("the K3s config has {} KiB, so only its hash is attached", config.len() / 1024);
        found.add(Rule::ConfigSize, "spec.tlsSANs", problem, "read it with k3k-gate render");
    }
    let hash = config_hash(&config, &cluster.spec);
    let ours = [
        fits.then_some(config),
        Some(hash),
        (!defaulted.0.is_empty()).then(|| defaulted.to_annotation()),
    ];
    let patch = json_patch::diff(&before, &patchable(Some(Some(ours)), spec));
    Ok(Mutation { patch, cluster, findings: found.enforced(settings) })
}

/// An object of just the parts that we may patch. Absent parents stay absent, for the diff to add.
fn patchable(metadata: Option<Option<[Option<String>; 3]>>, spec: Value) -> Value {
    let object = |key: &str, value: Option<Value>| {
        Map::from_iter(value.map(|value| (key.to_owned(), value)))
    };
    let keys = [annotations::K3S_CONFIG, annotations::CONFIG_HASH, annotations::DEFAULTED];
    let annotations = |values: [Option<String>; 3]| {
        keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, value?))).collect()
    };
    let mut root = object(
        "metadata",
        metadata.map(|values| object("annotations", values.map(annotations)).into()),
    );
    if !spec.is_null() {
        root.insert("spec".into(), spec);
    }
    root.into()
}

fn config_hash(config: &str, spec: &Spec) -> String {
    // As JSON, so that no two inputs run together into the same bytes.
    sha256_hex(&serde_json::to_vec(&(config, &spec.version, &spec.server_args)).unwrap_or_default())
}
