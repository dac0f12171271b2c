//! The kinds that we watch, each cut down to the few facts that the rules need.

use std::borrow::Cow;
use std::fmt;

use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::admission::facts::{
    DefaultClass, HostFacts, MidRollout, NamespaceFact, NodeFact, PolicyFact, Table,
};
use crate::k3k::{self, Exposure, is_dialable};

pub trait Kind: Clone + Send + Sync + 'static {
    const API_VERSION: &str;
    const PLURAL: &str;
    const LABELS: &str = "";
    type Fact: Clone + fmt::Debug + Ord + Send + Sync;

    /// Takes plain JSON, so that no stored object can fail to parse and stall the watch.
    fn facts(object: &Value) -> Vec<Self::Fact>;
    fn table(host: &mut HostFacts) -> &mut Option<Table<Self::Fact>>;
}

/// An object as it comes off a watch.
#[derive(Clone)]
pub struct Watched<K: Kind> {
    metadata: ObjectMeta,
    pub facts: Vec<K::Fact>,
}

impl<K: Kind> Watched<K> {
    pub fn key(&self) -> String {
        let parts = [self.metadata.namespace.as_deref(), self.metadata.name.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }
}

impl<'de, K: Kind> Deserialize<'de> for Watched<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = Value::deserialize(deserializer)?;
        let field = |pointer| text(&object, pointer).map(String::from);
        let metadata = ObjectMeta {
            name: field("/metadata/name"),
            namespace: field("/metadata/namespace"),
            resource_version: field("/metadata/resourceVersion"),
            ..ObjectMeta::default()
        };
        Ok(Self { metadata, facts: K::facts(&object) })
    }
}

impl<K: Kind> fmt::Debug for Watched<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.key(), self.facts)
    }
}

impl<K: Kind> kube::Resource for Watched<K> {
    type DynamicType = ();
    type Scope = k8s_openapi::ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        K::PLURAL.into()
    }
    fn group((): &()) -> Cow<'_, str> {
        K::API_VERSION.rsplit_once('/').map_or("", |(group, _)| group).into()
    }
    fn version((): &()) -> Cow<'_, str> {
        K::API_VERSION.rsplit_once('/').map_or(K::API_VERSION, |(_, version)| version).into()
    }
    fn plural((): &()) -> Cow<'_, str> {
        K::PLURAL.into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// A string that is there and not empty.
fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
}

fn items<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object.pointer(pointer).and_then(Value::as_array).into_iter().flatten()
}

#[derive(Clone)]
pub struct Namespace;

impl Kind for Namespace {
    const API_VERSION: &str = "v1";
    const PLURAL: &str = "namespaces";
    type Fact = NamespaceFact;

    fn facts(namespace: &Value) -> Vec<NamespaceFact> {
        let label = |pointer| text(namespace, pointer).map(String::from);
        let policy =
            label("/metadata/labels/policy.k3k.io~1policy-name").map(NamespaceFact::Policy);
        let level = label("/metadata/labels/pod-security.kubernetes.io~1enforce")
            .map(NamespaceFact::PodSecurity);
        policy.into_iter().chain(level).collect()
    }

    fn table(host: &mut HostFacts) -> &mut Option<Table<NamespaceFact>> {
        &mut host.namespaces
    }
}

#[derive(Clone)]
pub struct Policy;

impl Kind for Policy {
    const API_VERSION: &str = k3k::API_VERSION;
    const PLURAL: &str = "virtualclusterpolicies";
    type Fact = PolicyFact;

    fn facts(policy: &Value) -> Vec<PolicyFact> {
        let overrides = [
            ("/spec/defaultNodeSelector", "nodeSelector"),
            ("/spec/defaultPriorityClass", "priorityClass"),
            ("/spec/defaultServerAffinity", "serverAffinity"),
            ("/spec/defaultAgentAffinity", "agentAffinity"),
            ("/spec/securityContext", "securityContext"),
            ("/spec/runtimeClassName", "runtimeClassName"),
            ("/spec/hostUsers", "hostUsers"),
        ];
        let overrides = overrides
            .into_iter()
            .filter(|(pointer, _)| policy.pointer(pointer).is_some_and(|value| value != ""));
        let mode =
            text(policy, "/spec/allowedMode").map(|mode| PolicyFact::AllowedMode(mode.into()));
        mode.into_iter().chain(overrides.map(|(_, field)| PolicyFact::Overrides(field))).collect()
    }

    fn table(host: &mut HostFacts) -> &mut Option<Table<PolicyFact>> {
        &mut host.policies
    }
}

#[derive(Clone)]
pub struct Node;

impl Kind for Node {
    const API_VERSION: &str = "v1";
    const PLURAL: &str = "nodes";
    type Fact = NodeFact;

    fn facts(node: &Value) -> Vec<NodeFact> {
        let is_ready = items(node, "/status/conditions").any(|condition| {
            text(condition, "/type") == Some("Ready") && text(condition, "/status") == Some("True")
        });
        let address = |entry: &Value| {
            let ip =
                text(entry, "/address")?.parse().ok().filter(|ip| is_ready && is_dialable(*ip))?;
            match text(entry, "/type")? {
                "ExternalIP" => Some(NodeFact::ExternalIp(ip)),
                "InternalIP" => Some(NodeFact::InternalIp(ip)),
                _ => None,
            }
        };
        let ranges = ranges(node, "/spec/podCIDRs").map(NodeFact::PodRange);
        items(node, "/status/addresses").filter_map(address).chain(ranges).collect()
    }

    fn table(host: &mut HostFacts) -> &mut Option<Table<NodeFact>> {
        &mut host.nodes
    }
}

fn ranges<'a>(object: &'a Value, pointer: &str) -> impl Iterator<Item = IpNet> + use<'a> {
    items(object, pointer)
        .filter_map(|range| range.as_str()?.parse().ok())
        .map(|range: IpNet| range.trunc())
}

#[derive(Clone)]
pub struct StorageClass;

impl Kind for StorageClass {
    const API_VERSION: &str = "storage.k8s.io/v1";
    const PLURAL: &str = "storageclasses";
    type Fact = DefaultClass;

    fn facts(class: &Value) -> Vec<DefaultClass> {
        let marks = [
            "/metadata/annotations/storageclass.kubernetes.io~1is-default-class",
            "/metadata/annotations/storageclass.beta.kubernetes.io~1is-default-class",
        ];
        marks
            .into_iter()
            .any(|mark| text(class, mark) == Some("true"))
            .then_some(DefaultClass)
            .into_iter()
            .collect()
    }

    fn table(host: &mut HostFacts) -> &mut Option<Table<DefaultClass>> {
        &mut host.storage_classes
    }
}

#[derive(Clone)]
pub struct ServiceCidr;

impl Kind for ServiceCidr {
    const API_VERSION: &str = "networking.k8s.io/v1";
    const PLURAL: &str = "servicecidrs";
    type Fact = IpNet;

    fn facts(service_cidr: &Value) -> Vec<IpNet> {
        ranges(service_cidr, "/spec/cidrs").collect()
    }

    fn table(host: &mut HostFacts) -> &mut Option<Table<IpNet>> {
        &mut host.service_cidrs
    }
}

#[derive(Clone)]
pub struct Service;

impl Kind for Service {
    const API_VERSION: &str = "v1";
    const PLURAL: &str = "services";
    type Fact = u16;

    fn facts(service: &Value) -> Vec<u16> {
        let ports = items(service, "/spec/ports").filter_map(|port| port.get("nodePort"));
        let ports = ports.chain(service.pointer("/spec/healthCheckNodePort"));
        ports.filter_map(|port| port.as_u64()?.try_into().ok()).collect()
    }

    fn table(host: &mut HostFacts) -> &mut Option<Table<u16>> {
        &mut host.services
    }
}

#[derive(Clone)]
pub struct Cluster;

impl Kind for Cluster {
    const API_VERSION: &str = k3k::API_VERSION;
    const PLURAL: &str = "clusters";
    type Fact = u16;

    fn facts(cluster: &Value) -> Vec<u16> {
        let (cluster, _) = k3k::Cluster::salvage(cluster);
        let Exposure::NodePort(ports) = cluster.exposure() else { return Vec::new() };
        let given = [ports.server_port, ports.etcd_port]
            .into_iter()
            .flatten()
            .filter(|port| k3k::NODE_PORTS.contains(port));
        given
            .filter_map(|port| port.try_into().ok())
            .chain(cluster.per_server_port().filter(|_| cluster.is_hcp()))
            .collect()
    }

    fn table(host: &mut HostFacts) -> &mut Option<Table<u16>> {
        &mut host.clusters
    }
}

/// The StatefulSet of a Cluster's servers.
#[derive(Clone)]
pub struct ServerSet;

impl Kind for ServerSet {
    const API_VERSION: &str = "apps/v1";
    const PLURAL: &str = "statefulsets";
    const LABELS: &str = "role=server,cluster";
    type Fact = MidRollout;

    fn facts(set: &Value) -> Vec<MidRollout> {
        let is_rolling =
            text(set, "/status/currentRevision") != text(set, "/status/updateRevision");
        is_rolling.then_some(MidRollout).into_iter().collect()
    }

    fn table(host: &mut HostFacts) -> &mut Option<Table<MidRollout>> {
        &mut host.server_sets
    }
}
