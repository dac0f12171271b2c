//! The `Cluster` object: metadata, status, and how it is read from JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta, Time};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::annotations;
use super::spec::Spec;

pub const GROUP: &str = "k3k.io";
pub const API_VERSION: &str = "k3k.io/v1beta1";
pub const KIND: &str = "Cluster";

/// The fields of a k3k Cluster that we use.
///
/// It has no `Serialize` on purpose: writing it back would drop the fields that we do not model.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Cluster {
    #[serde(deserialize_with = "slim_metadata")]
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub host_version: String,
    #[serde(rename = "serviceCIDR")]
    pub service_cidr: String,
    pub phase: String,
    pub conditions: Vec<Condition>,
    /// Only some builds of k3k's CRD have this field; the others prune it.
    pub hcp_registration: Option<String>,
}

impl Cluster {
    /// Empty under `generateName`, until the API server has chosen one.
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Empty in a manifest that leaves it to kubectl.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// One of our own [`annotations`]; no others are kept.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        Some(self.metadata.annotations.as_ref()?.get(key)?)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether k3k reports the phase `Ready`.
    pub fn is_ready(&self) -> bool {
        self.status.phase == "Ready"
    }

    /// Parses JSON, or else [salvages](Self::salvage) it.
    pub fn read(json: &str) -> serde_json::Result<(Self, Vec<String>)> {
        match serde_json::from_str(json) {
            Ok(cluster) => Ok((cluster, Vec::new())),
            Err(_) => Ok(Self::salvage(&serde_json::from_str(json)?)),
        }
    }

    /// Reads what can be read of an object that does not parse whole, and names what was left out.
    pub fn salvage(object: &Value) -> (Self, Vec<String>) {
        let mut dropped = Vec::new();
        let metadata: SlimMetadata = salvage_section(object, "metadata", &mut dropped);
        let cluster = Self {
            metadata: metadata.into(),
            spec: salvage_section(object, "spec", &mut dropped),
            status: salvage_section(object, "status", &mut dropped),
        };
        (cluster, dropped)
    }
}

fn salvage_section<T: DeserializeOwned + Default>(
    object: &Value,
    section: &str,
    dropped: &mut Vec<String>,
) -> T {
    let fields = match object.get(section) {
        None | Some(Value::Null) => return T::default(),
        Some(Value::Object(fields)) => fields,
        Some(_) => {
            dropped.push(section.to_owned());
            return T::default();
        }
    };
    let mut readable = Map::new();
    for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        let mut alone = Map::from_iter([(key.clone(), without_nulls(value))]);
        if T::deserialize(&alone).is_ok() {
            readable.append(&mut alone);
        } else {
            dropped.push(format!("{section}.{key}"));
        }
    }
    T::deserialize(&readable).unwrap_or_default()
}

/// To the API server, a field that is `null` is a field that is absent.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

impl kube::Resource for Cluster {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        KIND.into()
    }
    fn group((): &()) -> Cow<'_, str> {
        GROUP.into()
    }
    fn version((): &()) -> Cow<'_, str> {
        "v1beta1".into()
    }
    fn plural((): &()) -> Cow<'_, str> {
        "clusters".into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// Most of a stored object is `managedFields` and annotations that nothing here reads. Skipping
/// them is what keeps a review cheap and a watch cache small.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SlimMetadata {
    name: Option<String>,
    generate_name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    deletion_timestamp: Option<Time>,
    annotations: OurAnnotations,
}

#[derive(Default, Deserialize)]
struct OurAnnotations {
    #[serde(rename = "k3k-gate.io/defaulted")]
    defaulted: Option<String>,
    #[serde(rename = "k3k-gate.io/per-server-port")]
    per_server_port: Option<String>,
}

impl From<SlimMetadata> for ObjectMeta {
    fn from(slim: SlimMetadata) -> Self {
        let ours = [
            (annotations::DEFAULTED, slim.annotations.defaulted),
            (annotations::PER_SERVER_PORT, slim.annotations.per_server_port),
        ];
        let ours: BTreeMap<_, _> = ours
            .into_iter()
            .filter_map(|(key, value)| value.map(|value| (key.to_owned(), value)))
            .collect();
        Self {
            name: slim.name,
            generate_name: slim.generate_name,
            namespace: slim.namespace,
            uid: slim.uid,
            resource_version: slim.resource_version,
            generation: slim.generation,
            deletion_timestamp: slim.deletion_timestamp,
            annotations: Some(ours),
            ..Self::default()
        }
    }
}

fn slim_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    SlimMetadata::deserialize(deserializer).map(Into::into)
}

#[cfg(test)]
impl Cluster {
    /// The Cluster `team/edge` with the given `spec`, written as YAML.
    pub fn with_spec(spec: &str) -> Self {
        let object = format!("{{metadata: {{name: edge, namespace: team}}, spec: {spec}}}");
        serde_saphyr::from_str(&object).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keeps_only_our_annotations() {
        let cluster = Cluster::deserialize(json!({"metadata": {"annotations": {
            annotations::DEFAULTED: "{}", annotations::PER_SERVER_PORT: "30443", "other": "x",
        }}}))
        .unwrap();
        assert_eq!(cluster.annotation(annotations::DEFAULTED), Some("{}"));
        assert_eq!(cluster.annotation(annotations::PER_SERVER_PORT), Some("30443"));
        assert_eq!(cluster.annotation("other"), None);
    }

    #[test]
    fn salvages_the_fields_that_parse() {
        let (cluster, dropped) = Cluster::salvage(&json!({
            "metadata": {"name": "edge", "annotations": null},
            "spec": {"mode": "hcp", "servers": "3", "tlsSANs": null, "expose": {"nodePort": null}},
        }));
        assert_eq!((cluster.name(), cluster.spec.mode.as_str()), ("edge", "hcp"));
        assert_eq!(dropped, ["spec.servers"]);
    }
}
