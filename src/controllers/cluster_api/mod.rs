//! Cluster API: machines that join a hosted control plane by themselves.
//!
//! Only a guarded `spec` decides where credentials go. Labels, owner references and status can be
//! written by people whom the guard never saw.

mod admission;
mod bootstrap;
mod certificate;
mod contract;
mod control_plane;
mod kinds;
mod kubeconfig;
mod machines;
mod plan;
mod pool;
mod target;
mod template;

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::Patch;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;
use kube::{CustomResourceExt, Resource, ResourceExt};
use serde_json::{Value, json};

use self::contract::{CapiCluster, Machine};
use self::kinds::{HostedControlPlane, WorkerPool};
use super::cache::{Cache, Kind};
use super::guard::Guard;
use super::optional::OwnKind;
use super::status::Failure;
use super::{Context, apply, queue};

pub const GUARDS: &[Guard] = &[Guard::of::<HostedControlPlane>(), Guard::of::<WorkerPool>()];

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![HostedControlPlane::crd(), WorkerPool::crd()]
}

pub async fn run(context: Arc<Context>) {
    let host = &context.client;
    let planes = Cache::<HostedControlPlane>::watch(host, Config::default(), Some);
    let pools = Cache::<WorkerPool>::watch(host, Config::default(), Some);
    // These two only wake us. Passes read them live, and so need not wait for Cluster API's CRDs.
    let capi_clusters = Cache::<CapiCluster>::watch(host, Config::default(), without_revision);
    let of_pools = Config::default().labels(machines::POOL_LABEL);
    let machines = Cache::<Machine>::watch(host, of_pools, without_revision);
    planes.synced().await;
    pools.synced().await;

    let affected_planes = || {
        let clusters = context.clusters.changes().map(|cluster| ObjectRef::from_obj(&*cluster));
        let clusters = stream::select(clusters, context.endpoint_changes());
        let capi_clusters = capi_clusters.changes().map(|cluster| ObjectRef::from_obj(&*cluster));
        stream::select(
            referring(&planes, |plane| &plane.spec.cluster_name, clusters),
            referring(&planes, HostedControlPlane::capi_cluster_name, capi_clusters),
        )
    };
    let changed_planes = planes.changes().map(|plane| ObjectRef::from_obj(&*plane));
    let changed_planes = stream::select(changed_planes, affected_planes());
    let affected_pools = stream::select(
        referring(&pools, |pool| &pool.spec.control_plane_name, changed_planes),
        machines.changes().flat_map(|machine| stream::iter(pool_of(&machine))),
    );
    tokio::join!(
        queue::run("hosted-control-plane", &context, &planes, affected_planes(), |plane| {
            control_plane::reconcile(Arc::clone(&context), plane)
        }),
        queue::run("worker-pool", &context, &pools, affected_pools, |pool| {
            pool::reconcile(Arc::clone(&context), pool)
        }),
    );
}

/// Merges `fields` into the spec of this very object, which brings about another pass.
async fn amend_spec<K: OwnKind>(
    context: &Context,
    object: &K,
    fields: Value,
) -> Result<(), Failure> {
    let patch = json!({"metadata": {"resourceVersion": object.resource_version()}, "spec": fields});
    let api = context.api::<K>(&object.namespace().unwrap_or_default());
    api.patch(&object.name_any(), &apply::patch_params(), &Patch::Merge(patch)).await?;
    Ok(())
}

/// The objects of `cache` whose `reference` names one of `changes`, in their own namespace.
fn referring<K: Kind, Other: Kind, Changes: Stream<Item = ObjectRef<Other>> + Send>(
    cache: &Cache<K>,
    reference: fn(&K) -> &str,
    changes: Changes,
) -> impl Stream<Item = ObjectRef<K>> + Send + use<K, Other, Changes> {
    let store = cache.store.clone();
    changes.flat_map(move |changed| {
        let objects = store.state_filter(|object| {
            reference(object) == changed.name && object.meta().namespace == changed.namespace
        });
        stream::iter(objects).map(|object| ObjectRef::from_obj(&*object))
    })
}

fn pool_of(machine: &Machine) -> Option<ObjectRef<WorkerPool>> {
    Some(ObjectRef::new(machine.labels().get(machines::POOL_LABEL)?).within(&machine.namespace()?))
}

/// So that a change to a field that we do not read wakes nobody.
fn without_revision<K: Resource>(mut object: K) -> Option<K> {
    object.meta_mut().resource_version = None;
    Some(object)
}
