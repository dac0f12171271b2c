//! The little that we read and write of Cluster API's v1beta2 kinds, and its conventions.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use crate::controllers::apply;
use crate::controllers::status::{Failure, NOT_PAUSED, Note, StatusUpdate};

pub const INFRASTRUCTURE_GROUP: &str = "infrastructure.cluster.x-k8s.io";
pub const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// The key of a kubeconfig, and of bootstrap data.
pub const VALUE: &str = "value";
const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
const PAUSED: &str = "Paused";

#[derive(Clone, CustomResource, Debug, Default, Deserialize, PartialEq, Serialize)]
#[kube(group = "cluster.x-k8s.io", version = "v1beta2", kind = "Cluster", root = "CapiCluster")]
#[kube(namespaced, schema = "disabled", derive = "PartialEq")]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSpec {
    pub paused: bool,
    pub control_plane_ref: Reference,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub api_group: String,
    pub kind: String,
    pub name: String,
}

impl Reference {
    pub fn to<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        Self { api_group: K::group(&()).into(), kind: K::kind(&()).into(), name: object.name_any() }
    }
}

#[derive(Clone, CustomResource, Debug, Default, Deserialize, PartialEq, Serialize)]
#[kube(group = "cluster.x-k8s.io", version = "v1beta2", kind = "Machine", status = "MachineStatus")]
#[kube(namespaced, schema = "disabled", derive = "PartialEq")]
#[serde(default, rename_all = "camelCase")]
pub struct MachineSpec {
    pub cluster_name: String,
    pub bootstrap: Bootstrap,
    pub infrastructure_ref: Reference,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure_domain: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion: Option<Deletion>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bootstrap {
    pub data_secret_name: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Deletion {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_drain_timeout_seconds: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_deletion_timeout_seconds: Option<i32>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MachineStatus {
    node_ref: Option<Reference>,
    conditions: Vec<MachineCondition>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct MachineCondition {
    r#type: String,
    status: String,
}

impl Machine {
    pub fn node(&self) -> Option<&str> {
        Some(&self.status.as_ref()?.node_ref.as_ref()?.name)
    }

    pub fn is_ready(&self) -> bool {
        self.node().is_some() && self.has_condition("Ready", "True")
    }

    /// `Ready` is Unknown on every Machine when Cluster API loses the guest, and they may all work.
    pub fn is_known_not_to_serve(&self) -> bool {
        self.node().is_none() || self.has_condition("Ready", "False") || self.needs_remediation()
    }

    pub fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether a MachineHealthCheck has asked the Machine's owner to replace it.
    pub fn needs_remediation(&self) -> bool {
        self.has_condition("OwnerRemediated", "False")
    }

    /// Whether a user has chosen it to be the first to go.
    pub fn is_marked_for_deletion(&self) -> bool {
        self.annotations().contains_key("cluster.x-k8s.io/delete-machine")
    }

    fn has_condition(&self, kind: &str, status: &str) -> bool {
        let mut conditions = self.status.iter().flat_map(|status| &status.conditions);
        conditions.any(|condition| condition.r#type == kind && condition.status == status)
    }
}

/// A Secret of `owner`, with the type and the label that Cluster API's caches choose by.
pub fn secret<'a>(
    owner: &impl Resource<DynamicType = ()>,
    name: &str,
    capi_cluster: &str,
    data: impl IntoIterator<Item = (&'a str, String)>,
) -> Secret {
    let mut secret = apply::secret(apply::owned_by(owner, name), data);
    secret.labels_mut().insert(CLUSTER_LABEL.into(), capi_cluster.into());
    Secret { type_: Some("cluster.x-k8s.io/secret".into()), ..secret }
}

/// Whether `object` is to be left alone. Reports it, and later reports that the pause has ended.
pub fn is_paused(
    object: &impl Resource,
    cluster: Option<&CapiCluster>,
    stored: &[Condition],
    status: &mut StatusUpdate,
) -> bool {
    let cause = if cluster.is_some_and(|cluster| cluster.spec.paused) {
        "the Cluster API Cluster has spec.paused".into()
    } else if object.annotations().contains_key(PAUSED_ANNOTATION) {
        format!("it has the annotation {PAUSED_ANNOTATION}")
    } else {
        if stored.iter().any(|condition| condition.type_ == PAUSED) {
            status.condition(PAUSED, Err(Failure::problem(NOT_PAUSED, "the pause has ended")));
        }
        return false;
    };
    status.condition(PAUSED, Ok(Note::new(PAUSED, cause)));
    true
}
