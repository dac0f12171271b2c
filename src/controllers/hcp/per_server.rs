//! One address per server. An agent opens one tunnel per published address, and a server can use
//! only the tunnels that end on itself.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{Pod, PodSpec, Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;

use super::{Hcp, how_to_add_sans, listed};
use crate::controllers::Context;
use crate::controllers::apply::{apply_ours, delete, is_ours, owned_by};
use crate::controllers::cache::Cache;
use crate::controllers::endpoint::ready_addresses;
use crate::controllers::status::{Failure, HOST_REFUSED, Note};
use crate::controllers::stored::StoredCluster;
use crate::guest::Guest;
use crate::k3k::{Cluster, Family, San, names};

const CLUSTER_LABEL: &str = "cluster";
const INCOMPLETE: &str = "PerServerIncomplete";
const K3S_PORT: i32 = 6443;

/// k3k's server pods. Only one that is ready has its node's name.
pub fn watch_servers(client: &kube::Client) -> Cache<Pod> {
    Cache::watch(client, Config::default().labels("cluster,role=server"), |pod| {
        let mut conditions =
            pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let is_ready = conditions.any(|c| c.type_ == "Ready" && c.status == "True")
            && pod.metadata.deletion_timestamp.is_none();
        let node_name = pod.spec.and_then(|spec| spec.node_name).filter(|_| is_ready);
        let ObjectMeta { name, namespace, mut labels, .. } = pod.metadata;
        labels.iter_mut().for_each(|labels| labels.retain(|key, _| key == CLUSTER_LABEL));
        Some(Pod {
            metadata: ObjectMeta { name, namespace, labels, ..ObjectMeta::default() },
            spec: Some(PodSpec { node_name, ..PodSpec::default() }),
            status: None,
        })
    })
}

pub fn cluster_of(server: &Pod) -> Option<ObjectRef<StoredCluster>> {
    Some(ObjectRef::new(server.labels().get(CLUSTER_LABEL)?).within(&server.namespace()?))
}

impl Hcp {
    /// Keeps our Service, and returns the addresses that work on it with what does not work.
    pub(super) async fn per_server_addresses(
        &self,
        cluster: &Cluster,
        guest: &Guest,
        port: u16,
    ) -> Result<(BTreeSet<IpAddr>, Option<Note>), Failure> {
        let services = self.context.api::<Service>(cluster.namespace());
        let (ips, mut gaps) = match apply_ours(&services, &service(cluster, port), cluster).await {
            Ok(_) => self.survey(cluster, guest),
            Err(failure) if failure.is(HOST_REFUSED) => {
                let gap = format!("the host refused a Service on port {port}, which may be taken");
                (BTreeSet::new(), vec![gap])
            }
            Err(Failure::Problem(note)) => (BTreeSet::new(), vec![note.message]),
            Err(failure) => return Err(failure),
        };
        if ips.is_empty() {
            gaps.insert(0, "no node leads to a server of its own, so this is k3k's Service".into());
        }
        Ok((ips, (!gaps.is_empty()).then(|| Note::new(INCOMPLETE, gaps.join("; ")))))
    }

    fn survey(&self, cluster: &Cluster, guest: &Guest) -> (BTreeSet<IpAddr>, Vec<String>) {
        let pods = self.servers.store.state_filter(|pod| {
            pod.metadata.namespace == cluster.metadata.namespace
                && pod.labels().get(CLUSTER_LABEL).is_some_and(|name| name == cluster.name())
        });
        let mut servers_by_node = BTreeMap::<_, usize>::new();
        for node in pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_deref()) {
            *servers_by_node.entry(node).or_default() += 1;
        }
        let (mut ips, mut shared, mut unreachable, mut uncovered) =
            (BTreeSet::new(), Vec::new(), Vec::new(), Vec::new());
        for (node, servers) in servers_by_node {
            let addresses = self.node_ips(node, cluster.primary_family());
            let covered = addresses.iter().find(|ip| guest.certificate_covers(&ip.to_string()));
            match (covered, addresses.first()) {
                (Some(ip), _) => ips.extend([*ip]),
                (None, Some(ip)) => uncovered.push(ip.to_string()),
                (None, None) => unreachable.push(node),
            }
            shared.extend((servers > 1).then_some(node));
        }
        let gaps = [
            (!shared.is_empty()).then(|| {
                format!(
                    "servers share {}, so a worker has a tunnel to only one of them; spread them \
                     with spec.serverAffinity",
                    listed(shared)
                )
            }),
            (!unreachable.is_empty()).then(|| {
                let family = cluster.primary_family();
                format!("not Ready, or without an {family} address: {}", listed(unreachable))
            }),
            (!uncovered.is_empty()).then(|| how_to_add_sans(cluster, &uncovered)),
        ];
        (ips, gaps.into_iter().flatten().collect())
    }

    fn node_ips(&self, node: &str, family: Family) -> Vec<IpAddr> {
        let node = self.context.nodes.store.get(&ObjectRef::new(node));
        let addresses = node.iter().flat_map(|node| ready_addresses(node));
        let of_family = |address| match address {
            San::Ip(ip) if Family::of(ip) == family => Some(ip),
            _ => None,
        };
        addresses.filter_map(of_family).collect()
    }
}

pub async fn remove_service(context: &Context, cluster: &Cluster) -> Result<(), Failure> {
    let name = names::derived(cluster.name(), names::PER_SERVER_SERVICE);
    let service = context.services.get(cluster.namespace(), &name);
    if let Some(service) = service.filter(|service| is_ours(&**service, cluster)) {
        delete(&context.api(cluster.namespace()), &*service).await?;
    }
    Ok(())
}

fn service(cluster: &Cluster, node_port: u16) -> Service {
    let selector =
        [(CLUSTER_LABEL.into(), cluster.name().into()), ("role".into(), "server".into())];
    Service {
        metadata: owned_by(cluster, &names::derived(cluster.name(), names::PER_SERVER_SERVICE)),
        spec: Some(ServiceSpec {
            type_: Some("NodePort".into()),
            external_traffic_policy: Some("Local".into()),
            ip_family_policy: Some("PreferDualStack".into()),
            selector: Some(selector.into()),
            ports: Some(vec![ServicePort {
                name: Some(names::SERVER_PORT.into()),
                port: 443,
                target_port: Some(IntOrString::Int(K3S_PORT)),
                node_port: Some(node_port.into()),
                ..ServicePort::default()
            }]),
            ..ServiceSpec::default()
        }),
        status: None,
    }
}
