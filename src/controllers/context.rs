//! What the controllers share for one term of leadership.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use hyper::Request;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Node, NodeCondition, NodeStatus, Service};
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::ObjectMeta;
use kube::client::Body;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;
use kube::{Api, Resource, ResourceExt};
use tokio::sync::Semaphore;

use super::Setup;
use super::cache::Cache;
use super::dns::Dns;
use super::endpoint::{self, Endpoint, Exposed};
use super::metrics::Metrics;
use super::status::Failure;
use super::stored::StoredCluster;
use crate::guest::deadline::{answer_within, is_watch};
use crate::guest::{Guest, Guests};
use crate::host::Snapshot;
use crate::k3k::{Cluster, names};
use crate::settings::Settings;

const HOST_DEADLINE: Duration = Duration::from_secs(30);
/// Each call under way takes a connection, and a controller may have many passes waiting.
const HOST_CALLS_AT_ONCE: usize = 16;
pub const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Context {
    /// The host. Every call on it has a deadline.
    pub client: kube::Client,
    pub settings: Arc<Settings>,
    pub host: Snapshot,
    pub metrics: Metrics,
    pub clusters: Cache<StoredCluster>,
    /// Only those named as k3k names them. Likewise the Ingresses.
    pub services: Cache<Service>,
    pub ingresses: Cache<Ingress>,
    /// Only their addresses and readiness.
    pub nodes: Cache<Node>,
    pub dns: Dns,
    guests: Guests,
}

impl Context {
    /// Returns once the caches are full, which waits for k3k's CRD.
    pub async fn synced(setup: &Setup, metrics: Metrics) -> Self {
        let client = bounded(setup.client.clone());
        let context = Self {
            settings: Arc::clone(&setup.settings),
            host: setup.host.clone(),
            metrics,
            clusters: Cache::watch(&client, Config::default(), Some),
            services: Cache::watch(&client, Config::default(), if_from_k3k),
            ingresses: Cache::watch(&client, Config::default(), if_from_k3k),
            nodes: Cache::watch(&client, Config::default(), |node| Some(slim_node(node))),
            dns: Dns::new(&setup.settings.dns),
            guests: Guests::new(client.clone(), setup.settings.guests.address),
            client,
        };
        context.clusters.synced().await;
        context.services.synced().await;
        context.ingresses.synced().await;
        context.nodes.synced().await;
        context
    }

    /// The host's objects of one kind in `namespace`.
    pub fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// k3k's Service for the cluster's servers.
    pub fn service(&self, cluster: &Cluster) -> Option<Arc<Service>> {
        self.services.get(cluster.namespace(), &names::derived(cluster.name(), names::SERVICE))
    }

    /// The cluster's API server, once it is ready.
    pub async fn guest(&self, cluster: &Cluster) -> Result<Arc<Guest>, Failure> {
        let address = self.service(cluster).and_then(|service| endpoint::inside_host(&service));
        Ok(self.guests.ready(cluster, address).await?)
    }

    /// Where machines outside the host reach the cluster. This makes no call.
    pub fn endpoint(&self, cluster: &Cluster) -> Result<Endpoint, Failure> {
        let ingress = names::derived(cluster.name(), names::INGRESS);
        let exposed = Exposed {
            service: self.service(cluster),
            ingress: self.ingresses.get(cluster.namespace(), &ingress),
            nodes: if cluster.has_defaulted_sans() { self.nodes.store.state() } else { Vec::new() },
        };
        Endpoint::of(cluster, &exposed, &self.settings.defaults)
    }

    /// The Clusters whose Services, Ingress or nodes have changed.
    pub fn endpoint_changes(&self) -> impl Stream<Item = ObjectRef<StoredCluster>> + Send + use<> {
        let services =
            self.services.changes().flat_map(|service| stream::iter(cluster_of(&*service)));
        let ingresses =
            self.ingresses.changes().flat_map(|ingress| stream::iter(cluster_of(&*ingress)));
        let clusters = self.clusters.store.clone();
        let nodes = self.nodes.changes().ready_chunks(1024).flat_map(move |_| {
            let affected = clusters.state_filter(|cluster| {
                cluster.is_hcp()
                    && (cluster.has_defaulted_sans() || cluster.per_server_port().is_some())
            });
            stream::iter(affected).map(|cluster| ObjectRef::from_obj(&*cluster))
        });
        stream::select_all([services.boxed(), ingresses.boxed(), nodes.boxed()])
    }

    /// There is no finalizer to say when a Cluster has gone.
    pub async fn forget_deleted_clusters(&self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let clusters = self.clusters.store.state();
            let uids: HashSet<_> =
                clusters.iter().filter_map(|cluster| cluster.metadata.uid.as_deref()).collect();
            self.guests.retain(|uid| uids.contains(uid));
        }
    }
}

fn bounded(client: kube::Client) -> kube::Client {
    let namespace = client.default_namespace().to_owned();
    let turns = Arc::new(Semaphore::new(HOST_CALLS_AT_ONCE));
    let service = tower::service_fn(move |request: Request<Body>| {
        let (client, turns) = (client.clone(), Arc::clone(&turns));
        async move {
            let is_watch = is_watch(request.uri());
            let _turn = if is_watch { None } else { Some(turns.acquire().await?) };
            answer_within(HOST_DEADLINE, is_watch, Box::pin(client.send(request))).await
        }
    });
    kube::Client::new(service, namespace)
}

/// k3k puts no label on these, so the name is all there is to choose by.
fn if_from_k3k<K: Resource>(mut object: K) -> Option<K> {
    object.meta_mut().annotations = None;
    object.meta_mut().resource_version = None;
    object.name_any().starts_with("k3k-").then_some(object)
}

/// A name that k3k has shortened gives none, but a Cluster with so long a name has no servers.
fn cluster_of(object: &impl Resource) -> Option<ObjectRef<StoredCluster>> {
    let name = object.meta().name.as_ref()?.strip_prefix("k3k-")?;
    let mut suffixes = [names::SERVICE, names::PER_SERVER_SERVICE, names::INGRESS].into_iter();
    let cluster = suffixes.find_map(|suffix| name.strip_suffix(suffix)?.strip_suffix('-'))?;
    Some(ObjectRef::new(cluster).within(object.meta().namespace.as_ref()?))
}

fn slim_node(node: Node) -> Node {
    let status = node.status.unwrap_or_default();
    let ready = status.conditions.into_iter().flatten().filter(|c| c.type_ == "Ready");
    let ready =
        ready.map(|c| NodeCondition { type_: c.type_, status: c.status, ..Default::default() });
    Node {
        metadata: ObjectMeta { name: node.metadata.name, ..ObjectMeta::default() },
        spec: None,
        status: Some(NodeStatus {
            addresses: status.addresses,
            conditions: Some(ready.collect()),
            ..NodeStatus::default()
        }),
    }
}
