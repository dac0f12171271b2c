//! The GuestAddon kind. Its doc comments are what `kubectl explain` shows.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::plain;

const NAME: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const NAMESPACE: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const KEY: &str = r"^[-._a-zA-Z0-9]+$";

/// What to apply, and to which cluster. Everything that it names is in its own namespace.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "k3k-gate.io",
    version = "v1alpha1",
    kind = "GuestAddon",
    doc = "Manifests and Secrets that k3k-gate keeps applied to the guest of a k3k Cluster.",
    namespaced,
    status = "GuestAddonStatus",
    derive = "PartialEq",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(name = "Provides", type_ = "string", json_path = ".spec.provides"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::duplicated_attributes, reason = "each column has a type of its own")]
pub struct GuestAddonSpec {
    /// The k3k Cluster. It cannot be changed.
    #[schemars(length(max = 253), pattern(NAME))]
    pub cluster_name: String,
    /// The part of K3s that this replaces. The Cluster's serverArgs must turn K3s's own one off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    // An Option would put null into the enum, which kubectl refuses.
    #[schemars(with = "Provides")]
    pub provides: Option<Provides>,
    /// Bundles of plain YAML, as from `helm template`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub manifests: Vec<Manifests>,
    /// Secrets to copy into the guest, whose admins can then read them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub secrets: Vec<SecretCopy>,
    /// Values for `${NAME}` in the manifests' strings, beside the built-in POD_CIDR, SERVICE_CIDR,
    /// CLUSTER_DNS, API_HOST, API_PORT and CLUSTER_NAME. Any other `${...}` is left as it is.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "maxProperties" = 64,
        "additionalProperties" = {"type": "string", "maxLength": 4096},
        "x-kubernetes-validations" = [
            {
                "rule": "self.all(name, name.matches('^[A-Za-z_][A-Za-z0-9_]{0,62}$'))",
                "message": "a name is at most 63 letters, digits and _, and starts with no digit",
            },
            {
                "rule": "!['POD_CIDR', 'SERVICE_CIDR', 'CLUSTER_DNS', 'API_HOST', 'API_PORT', 'CLUSTER_NAME'].exists(name, name in self)",
                "message": "a built-in variable cannot be set; choose another name",
            },
        ],
    ))]
    pub variables: BTreeMap<String, String>,
    /// Generates Cilium's IPsec key, keeps it on the host, and copies it into the guest.
    #[serde(default, rename = "ciliumIPsec", skip_serializing_if = "Option::is_none")]
    pub cilium_ipsec: Option<CiliumIpsec>,
    /// What to delete from the guest too, when it leaves the bundle or the add-on is deleted. By
    /// default CRDs, Namespaces and all the objects of a CNI are kept.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3), extend("x-kubernetes-list-type" = "set"))]
    pub also_prune: Vec<Protected>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Provides {
    Cni,
    CloudController,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Protected {
    Cni,
    Crds,
    Namespaces,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.configMap) != has(self.secret)",
    "message": "give either configMap or secret",
}]))]
pub struct Manifests {
    /// The ConfigMap that holds the YAML.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(NAME))]
    pub config_map: Option<String>,
    /// The Secret that holds the YAML.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(NAME))]
    pub secret: Option<String>,
    /// The one key to read. By default all are read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(KEY))]
    pub key: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct SecretCopy {
    /// The Secret on the host.
    #[schemars(length(max = 253), pattern(NAME))]
    pub from: String,
    /// The keys to copy, none of which may be missing or empty. By default all are copied.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 253), pattern(KEY)))]
    pub keys: Vec<String>,
    /// The Secret in the guest.
    pub to: Destination,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Destination {
    /// It must exist in the guest, or be in the manifests.
    #[schemars(length(max = 63), pattern(NAMESPACE))]
    pub namespace: String,
    /// The name of the copy.
    #[schemars(length(max = 253), pattern(NAME))]
    pub name: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CiliumIpsec {
    /// Cilium's namespace in the guest, which gets the Secret cilium-ipsec-keys.
    #[schemars(length(max = 63), pattern(NAMESPACE))]
    pub namespace: String,
    /// Raise it to rotate the key. The first key is generation 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub key_generation: Option<i32>,
}

/// What has been applied.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct GuestAddonStatus {
    /// Ready is True when the guest has every object. It says nothing about their pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The SHA-256 of the input that was last applied in full. Secret values are not part of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub hash: Option<String>,
    /// The guest's objects that this add-on has applied, or is about to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inventory: Vec<Entry>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub id: ObjectId,
    /// It has left the bundle, and stays in the guest until spec.alsoPrune covers it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
}

#[derive(Clone, Debug, Deserialize, Eq, Hash, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    /// The object's API group and version.
    #[schemars(length(max = 317))]
    pub api_version: String,
    /// The object's kind.
    #[schemars(length(max = 63))]
    pub kind: String,
    /// The object's namespace, if its manifest gives one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub namespace: Option<String>,
    /// The object's name.
    #[schemars(length(max = 253))]
    pub name: String,
}

impl GuestAddon {
    pub fn inventory(&self) -> &[Entry] {
        self.status.as_ref().map_or(&[], |status| &status.inventory)
    }

    /// What the inventory lists as part of the bundle.
    pub fn holdings(&self) -> impl Iterator<Item = &ObjectId> {
        self.inventory().iter().filter(|entry| !entry.kept).map(|entry| &entry.id)
    }

    pub fn is_cni(&self) -> bool {
        self.spec.provides == Some(Provides::Cni)
    }
}

impl ObjectId {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Where it goes if its kind is namespaced.
    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }

    /// Equal for one object in two API versions.
    pub fn identity(&self) -> [&str; 4] {
        [self.group(), &self.kind, self.namespace(), &self.name]
    }

    pub fn is_crd(&self) -> bool {
        (self.group(), &*self.kind) == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_core(&self, kind: &str) -> bool {
        self.group().is_empty() && self.kind == kind
    }

    /// Lower ranks are applied first, and pruned last.
    pub fn rank(&self) -> u8 {
        match (self.group(), &*self.kind) {
            _ if self.is_crd() || self.is_core("Namespace") => 0,
            ("", "Secret" | "ConfigMap" | "ServiceAccount")
            | ("rbac.authorization.k8s.io" | "scheduling.k8s.io", _) => 1,
            // A webhook with no pod behind it yet would refuse the rest.
            ("admissionregistration.k8s.io", _) => 3,
            _ => 2,
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", plain(&self.kind))?;
        if let Some(namespace) = &self.namespace {
            write!(f, "{}/", plain(namespace))?;
        }
        write!(f, "{}", plain(&self.name))
    }
}
