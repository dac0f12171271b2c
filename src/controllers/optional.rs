//! The controllers that are off unless the settings name them, and what their kinds share.

use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::Patch;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::cache::Kind;
use super::guard::{Guard, Guarded};
use super::queue::Next;
use super::status::Failure;
use super::{Context, addons, apply, cluster_api, private_access};
use crate::guest::Guest;
use crate::k3k::Cluster;
use crate::settings::OptionalController;
use crate::text::quoted;

/// The API group of our own kinds.
pub const GROUP: &str = "k3k-gate.io";
pub const CLUSTER_NOT_FOUND: &str = "ClusterNotFound";
const FINALIZER: &str = "k3k-gate.io/guest-cleanup";
/// How long a deletion waits for a guest that does not answer.
const CLEAN_UP_PATIENCE: SignedDuration = SignedDuration::from_secs(30);

impl OptionalController {
    pub const ALL: [Self; 3] = [Self::Addons, Self::ClusterApi, Self::PrivateAccess];

    pub fn crds(self) -> Vec<CustomResourceDefinition> {
        match self {
            Self::Addons => addons::crds(),
            Self::ClusterApi => cluster_api::crds(),
            Self::PrivateAccess => private_access::crds(),
        }
    }

    pub fn guards(self) -> &'static [Guard] {
        match self {
            Self::Addons => addons::GUARDS,
            Self::ClusterApi => cluster_api::GUARDS,
            Self::PrivateAccess => private_access::GUARDS,
        }
    }

    pub(super) fn run(self, context: Arc<Context>) -> BoxFuture<'static, ()> {
        match self {
            Self::Addons => addons::run(context).boxed(),
            Self::ClusterApi => cluster_api::run(context).boxed(),
            Self::PrivateAccess => private_access::run(context).boxed(),
        }
    }
}

/// One of our own kinds.
pub trait OwnKind: Kind + Resource<Scope = NamespaceResourceScope> {}
impl<K: Kind + Resource<Scope = NamespaceResourceScope>> OwnKind for K {}

/// The k3k Cluster of that name beside `object`.
pub fn cluster_of(
    context: &Context,
    object: &impl OwnKind,
    name: &str,
) -> Result<Cluster, Failure> {
    let stored = context.clusters.get(&object.namespace().unwrap_or_default(), name);
    let cluster =
        stored.map(|stored| Cluster::clone(&stored)).filter(|cluster| !cluster.is_terminating());
    cluster.ok_or_else(|| {
        Failure::problem(
            CLUSTER_NOT_FOUND,
            format!("there is no Cluster {} in this namespace", quoted(name)),
        )
    })
}

/// The objects whose Cluster, or its endpoint, has changed.
pub fn cluster_changes<K: Guarded>(
    context: &Context,
    objects: Store<K>,
) -> impl Stream<Item = ObjectRef<K>> + Send + use<K> {
    let clusters = context.clusters.changes().map(|cluster| ObjectRef::from_obj(&*cluster));
    stream::select(clusters, context.endpoint_changes()).flat_map(move |cluster| {
        let affected = objects.state_filter(|object| {
            object.meta().namespace == cluster.namespace
                && object.cluster_reference().1 == cluster.name
        });
        stream::iter(affected).map(|object| ObjectRef::from_obj(&*object))
    })
}

/// Keeps `object` from going before [`finalize`] has run. Call it before the first write to a guest.
pub async fn add_finalizer<K: OwnKind>(context: &Context, object: &K) -> kube::Result<()> {
    if has_finalizer(object) {
        return Ok(());
    }
    set_finalizers(context, object, [object.finalizers(), &[FINALIZER.into()]].concat()).await
}

/// For an object that is being deleted: cleans up in the guest, then lets the object go.
///
/// It does not wait for a Cluster that is gone, nor for long for a guest that is down or refuses.
pub async fn finalize<K: OwnKind, Done: Future<Output = Result<(), Failure>>>(
    context: &Context,
    object: &K,
    cluster_name: &str,
    clean_up: impl FnOnce(Arc<Guest>) -> Done,
) -> anyhow::Result<Next> {
    let mut next = Next::default();
    let Some(deleted) = object.meta().deletion_timestamp.as_ref().filter(|_| has_finalizer(object))
    else {
        return Ok(next);
    };
    if let Ok(cluster) = cluster_of(context, object, cluster_name)
        && let Err(failure) = async { clean_up(context.guest(&cluster).await?).await }.await
    {
        // The host's trouble says nothing about the guest, so it is no reason to give up.
        anyhow::ensure!(!matches!(failure, Failure::Transient(_)), failure);
        let deadline = deleted.0.saturating_add(CLEAN_UP_PATIENCE)?;
        if Timestamp::now() < deadline {
            next.retry();
            next.by(deadline);
            return Ok(next);
        }
        tracing::warn!(%failure, "giving up on cleaning up in the guest");
    }
    let others = object.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER);
    set_finalizers(context, object, others.cloned().collect()).await?;
    Ok(next)
}

fn has_finalizer(object: &impl OwnKind) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

async fn set_finalizers<K: OwnKind>(
    context: &Context,
    object: &K,
    finalizers: Vec<String>,
) -> kube::Result<()> {
    // The patch replaces the whole list, so it must not apply over another writer's change.
    let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": object.resource_version()}});
    let api = context.api::<K>(&object.namespace().unwrap_or_default());
    api.patch(&object.name_any(), &apply::patch_params(), &Patch::Merge(patch)).await.map(drop)
}
