//! `HostedControlPlane` and `WorkerPool`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NAME: &str = r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$";
/// Any printable text, in which a brace may only start a plain cloud-init variable.
const AGENT_TEXT: &str = r"^([^{\p{C}]|\{\{ *[A-Za-z0-9_.]+ *\}\})+$";
const KEYS_ARE_VALID: &str = "self.all(key, key.matches('^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?\
                              [A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))";
const KEY_SYNTAX: &str = "a key is an optional DNS prefix and a slash, then at most 63 letters, \
                          digits, '-', '_' and '.'";

/// The k3k Cluster to present to Cluster API, and how machines join it.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "k3k-gate.io",
    version = "v1alpha1",
    kind = "HostedControlPlane",
    namespaced,
    doc = "A k3k cluster in hcp mode, as the controlPlaneRef of a Cluster API Cluster.",
    status = "ControlPlaneStatus",
    derive = "PartialEq",
    category = "cluster-api",
    label("cluster.x-k8s.io/v1beta2", "v1alpha1"),
    validation = kube::core::Rule::new("size(self.metadata.name) <= 63")
        .message("the name must have at most 63 characters"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterName"),
    printcolumn(
        name = "Available",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Available')].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Available')].reason"
    ),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.capiClusterName) == has(oldSelf.capiClusterName) && \
                 (!has(self.capiClusterName) || self.capiClusterName == oldSelf.capiClusterName)",
        "message": "capiClusterName is immutable; create the HostedControlPlane again",
    },
    {
        "rule": "!self.?capiClusterName.orValue(self.clusterName).startsWith('k3k-')",
        "message": "the kubeconfig of a Cluster API Cluster named k3k-* would take the name of \
                    one of k3k's Secrets; set capiClusterName to another name",
    },
]))]
pub struct ControlPlaneSpec {
    /// The k3k Cluster, in this namespace. Immutable.
    #[schemars(length(max = 63), pattern(NAME))]
    pub cluster_name: String,
    /// The one Cluster API Cluster that is given credentials. Defaults to clusterName. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(NAME))]
    pub capi_cluster_name: Option<String>,
    /// Each kubelet's provider ID, which must equal its infrastructure machine's. cloud-init fills in variables, as in "hcloud://{{ ds.meta_data.instance_id }}".
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(AGENT_TEXT))]
    pub provider_id: Option<String>,
    /// Arguments of `k3s agent`, one word each. They take the same variables as providerID.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 1024), pattern(AGENT_TEXT)))]
    pub agent_args: Vec<String>,
    /// Where machines reach the API server. Set by k3k-gate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control_plane_endpoint: Option<ApiEndpoint>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct ApiEndpoint {
    /// A DNS name or an IP.
    #[schemars(length(min = 1, max = 512))]
    pub host: String,
    /// The TCP port.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
}

/// What k3k-gate has observed, in the fields of Cluster API's control plane contract.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ControlPlaneStatus {
    /// Available, KubeconfigReady, BootstrapDataReady and Paused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub conditions: Vec<Condition>,
    /// What has happened once, and stays true.
    pub initialization: Option<Initialization>,
    /// Always true: there are no control plane Machines.
    pub external_managed_control_plane: Option<bool>,
    /// The K3s release that the servers run.
    #[schemars(length(max = 256))]
    pub version: Option<String>,
    /// The same as version, in the form that newer releases of Cluster API read.
    #[schemars(length(max = 100))]
    pub versions: Option<Vec<Version>>,
    /// The Secret to give a MachineDeployment as its bootstrap.dataSecretName.
    #[schemars(length(max = 253))]
    pub data_secret_name: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Initialization {
    /// The guest's API server has been ready.
    pub control_plane_initialized: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Version {
    /// A K3s release.
    #[schemars(length(max = 256))]
    pub version: String,
}

impl HostedControlPlane {
    pub fn capi_cluster_name(&self) -> &str {
        self.spec.capi_cluster_name.as_ref().unwrap_or(&self.spec.cluster_name)
    }
}

/// The Machines to keep.
#[derive(Clone, CustomResource, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "k3k-gate.io",
    version = "v1alpha1",
    kind = "WorkerPool",
    namespaced,
    doc = "Cluster API Machines that each get a join token of their own, revoked once used.",
    status = "PoolStatus",
    derive = "PartialEq",
    category = "cluster-api",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    validation = kube::core::Rule::new("size(self.metadata.name) <= 50")
        .message("the name must have at most 50 characters, to leave room in the Machines' names"),
    printcolumn(name = "Control Plane", type_ = "string", json_path = ".spec.controlPlaneName"),
    printcolumn(name = "Desired", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyReplicas"),
    printcolumn(name = "Up-to-date", type_ = "integer", json_path = ".status.upToDateReplicas"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct PoolSpec {
    /// The HostedControlPlane, in this namespace. Immutable.
    #[schemars(length(max = 63), pattern(NAME))]
    pub control_plane_name: String,
    /// The control plane's k3k Cluster. Set by k3k-gate, which lets the pool join no other.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(NAME))]
    pub cluster_name: Option<String>,
    /// How many Machines to keep.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 500))]
    pub replicas: i32,
    /// The template that is cloned for each Machine. Naming another one replaces the Machines.
    pub infrastructure_ref: TemplateRef,
    /// The failure domains to spread over. Machines in any other are replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 256)))]
    #[schemars(extend("x-kubernetes-list-type" = "set"))]
    pub failure_domains: Vec<String>,
    /// Labels of the Machines. A change applies in place.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "maxProperties" = 64,
        "additionalProperties" = {
            "type": "string",
            "maxLength": 63,
            "pattern": "^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$",
        },
        "x-kubernetes-validations" = [
            {"rule": KEYS_ARE_VALID, "message": KEY_SYNTAX},
            {
                "rule": "self.all(key, !key.startsWith('cluster.x-k8s.io/') || \
                         key == 'cluster.x-k8s.io/watch-filter')",
                "message": "labels in cluster.x-k8s.io/ are Cluster API's own, except watch-filter",
            },
        ],
    ))]
    pub machine_labels: BTreeMap<String, String>,
    /// Annotations of the Machines. A change applies in place.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend(
        "maxProperties" = 64,
        "additionalProperties" = {"type": "string", "maxLength": 2048},
        "x-kubernetes-validations" = [{"rule": KEYS_ARE_VALID, "message": KEY_SYNTAX}],
    ))]
    pub machine_annotations: BTreeMap<String, String>,
    /// How long Cluster API may drain a Node. Unset or 0 is no limit. A change applies in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub node_drain_timeout_seconds: Option<i32>,
    /// How long Cluster API tries to delete a Node. 0 is no limit. A change applies in place.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub node_deletion_timeout_seconds: Option<i32>,
}

fn one() -> i32 {
    1
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TemplateRef {
    /// Always infrastructure.cluster.x-k8s.io.
    #[schemars(extend("enum" = [super::contract::INFRASTRUCTURE_GROUP]))]
    pub api_group: String,
    /// A kind that ends in Template, such as HCloudMachineTemplate. Immutable.
    #[schemars(length(max = 63), pattern(r"^[A-Z][A-Za-z0-9]*Template$"))]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "the kind is immutable; create another WorkerPool"},
    ]))]
    pub kind: String,
    /// The template's name, in this namespace.
    #[schemars(length(max = 253), pattern(NAME))]
    pub name: String,
}

/// What k3k-gate has observed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolStatus {
    /// Ready and Paused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub conditions: Vec<Condition>,
    /// How many Machines there are, with those that are being deleted.
    pub replicas: Option<i32>,
    /// How many of them have a Node and are Ready.
    pub ready_replicas: Option<i32>,
    /// How many of them need no replacing.
    pub up_to_date_replicas: Option<i32>,
    /// The label selector of the Machines.
    #[schemars(length(max = 256))]
    pub selector: Option<String>,
    /// Each Machine, with its Node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 2000))]
    pub machines: Vec<Pairing>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Pairing {
    /// The Machine.
    #[schemars(length(max = 253), pattern(NAME))]
    pub name: String,
    /// Its Node, once that has joined and the token is revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub node: Option<String>,
}
