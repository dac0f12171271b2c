//! `Cluster.spec`, as typed by the user.
//!
//! As in k3k's Go types, an empty string or list means "not given". Absent fields take the CRD's
//! defaults, so a spec compares equal to k3k's rewrite of it. No type here is stricter than the
//! CRD's schema: judging values is the rules' job.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Quantity;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub mode: String,
    pub version: String,
    pub servers: i64,
    pub agents: i64,
    #[serde(rename = "clusterCIDR")]
    pub cluster_cidr: String,
    #[serde(rename = "serviceCIDR")]
    pub service_cidr: String,
    #[serde(rename = "clusterDNS")]
    pub cluster_dns: String,
    pub persistence: Persistence,
    pub expose: Option<Expose>,
    #[serde(rename = "tlsSANs")]
    pub tls_sans: Vec<String>,
    pub server_args: Vec<String>,
    pub agent_args: Vec<String>,
    pub server_envs: Vec<EnvVar>,
    pub agent_envs: Vec<EnvVar>,
    pub token_secret_ref: Option<SecretRef>,
    pub addons: Vec<Addon>,
    pub secret_mounts: Vec<SecretMount>,
    #[serde(rename = "customCAs")]
    pub custom_cas: Option<CustomCas>,
    pub server_limit: ResourceList,
    pub worker_limit: ResourceList,
    pub server_resources: Option<Resources>,
    pub worker_resources: Option<Resources>,
    pub node_selector: BTreeMap<String, String>,
    pub priority_class: String,
    pub server_affinity: Option<IgnoredAny>,
    pub agent_affinity: Option<IgnoredAny>,
    pub mirror_host_nodes: bool,
    pub security_context: Option<SecurityContext>,
    pub pod_security_context: Option<SecurityContext>,
    pub runtime_class_name: String,
    pub host_users: Option<bool>,
}

impl Default for Spec {
    fn default() -> Self {
        Self {
            mode: String::new(),
            version: String::new(),
            servers: 1,
            agents: 0,
            cluster_cidr: String::new(),
            service_cidr: String::new(),
            cluster_dns: String::new(),
            persistence: Persistence::default(),
            expose: None,
            tls_sans: Vec::new(),
            server_args: Vec::new(),
            agent_args: Vec::new(),
            server_envs: Vec::new(),
            agent_envs: Vec::new(),
            token_secret_ref: None,
            addons: Vec::new(),
            secret_mounts: Vec::new(),
            custom_cas: None,
            server_limit: ResourceList::new(),
            worker_limit: ResourceList::new(),
            server_resources: None,
            worker_resources: None,
            node_selector: BTreeMap::new(),
            priority_class: String::new(),
            server_affinity: None,
            agent_affinity: None,
            mirror_host_nodes: false,
            security_context: None,
            pod_security_context: None,
            runtime_class_name: String::new(),
            host_users: None,
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Persistence {
    #[serde(rename = "type")]
    pub kind: String,
    /// `Some("")` asks for a volume with no class, which differs from the default class.
    pub storage_class_name: Option<String>,
    pub storage_request_size: Quantity,
}

impl Default for Persistence {
    fn default() -> Self {
        Self {
            kind: "dynamic".into(),
            storage_class_name: None,
            storage_request_size: Quantity::from("2G"),
        }
    }
}

impl Persistence {
    /// k3k takes every other type as `ephemeral`. An empty one is dropped by k3k's first write,
    /// and the CRD then defaults it.
    pub fn is_dynamic(&self) -> bool {
        matches!(self.kind.as_str(), "dynamic" | "")
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Expose {
    pub ingress: Option<Ingress>,
    pub load_balancer: Option<Ports>,
    pub node_port: Option<Ports>,
}

impl Expose {
    /// The names of the kinds that are set.
    pub fn kinds(&self) -> impl Iterator<Item = &'static str> {
        [
            self.load_balancer.as_ref().map(|_| "loadBalancer"),
            self.node_port.as_ref().map(|_| "nodePort"),
            self.ingress.as_ref().map(|_| "ingress"),
        ]
        .into_iter()
        .flatten()
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Ingress {
    pub annotations: BTreeMap<String, String>,
    pub ingress_class_name: String,
}

impl Ingress {
    /// The class, from its field or from the older annotation. Empty if neither is set.
    pub fn class(&self) -> &str {
        match self.annotations.get("kubernetes.io/ingress.class") {
            Some(class) if self.ingress_class_name.is_empty() => class,
            _ => &self.ingress_class_name,
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Ports {
    pub server_port: Option<i64>,
    pub etcd_port: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct EnvVar {
    pub name: String,
    pub value: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct SecretRef {
    pub name: String,
    pub namespace: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Addon {
    pub secret_ref: String,
    pub secret_namespace: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretMount {
    pub name: String,
    pub secret_name: String,
    pub mount_path: String,
    pub role: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default)]
pub struct CustomCas {
    pub enabled: bool,
    pub sources: BTreeMap<String, CaSource>,
}

impl Default for CustomCas {
    fn default() -> Self {
        Self { enabled: true, sources: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct CaSource {
    pub secret_name: String,
}

pub type ResourceList = BTreeMap<String, Quantity>;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Resources {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

/// What Pod Security looks at, in a container's or a pod's security context.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct SecurityContext {
    pub privileged: Option<bool>,
    pub allow_privilege_escalation: Option<bool>,
    pub run_as_non_root: Option<bool>,
    pub capabilities: Capabilities,
    pub seccomp_profile: Option<SeccompProfile>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Capabilities {
    pub add: Vec<String>,
    pub drop: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct SeccompProfile {
    #[serde(rename = "type")]
    pub kind: String,
}
