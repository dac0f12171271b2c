//! Guest add-ons: manifests and credentials applied to a guest.

mod bundle;
mod discovery;
mod install;
mod ipsec;
mod kind;
mod mark;
mod prune;
mod refusal;
mod rollout;
mod rules;
mod sources;
mod variables;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::{Stream, StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{PartialObjectMeta, Patch};
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, CustomResourceExt, ResourceExt};
use serde_json::json;
use tokio::sync::Semaphore;

use self::bundle::Object;
use self::discovery::Discovery;
use self::install::{Installer, Receipts};
use self::kind::{Entry, GuestAddon};
use self::variables::Variables;
use super::Context;
use super::apply::patch_params;
use super::cache::{Cache, events};
use super::guard::Guard;
use super::optional::{add_finalizer, cluster_changes, cluster_of, finalize};
use super::queue::{self, Next};
use super::status::{Failure, Note, StatusUpdate};
use crate::admission::Rule;
use crate::k3k::Cluster;

pub const GUARDS: &[Guard] = &[Guard::of::<GuestAddon>()];

const READY: &str = "Ready";
const CNI_CONFLICT: &str = "CNIConflict";
const FLAGS_MISSING: &str = "ServerFlagsMissing";
/// How long drift in the guest, or a change to a Secret, can go unnoticed.
const REPAIR_INTERVAL: SignedDuration = SignedDuration::from_secs(30);

/// For the largest bundles three at a time, or for dozens of CNIs.
const ROOM: usize = 3 * bundle::MAX_SIZE;

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![GuestAddon::crd()]
}

struct Addons {
    context: Arc<Context>,
    cache: Cache<GuestAddon>,
    /// A pass takes its entry out, and puts it back when it is done.
    receipts: Mutex<HashMap<ObjectRef<GuestAddon>, Receipts>>,
    /// Together these bound the memory of all passes: one parses at a time, and then waits for room.
    parser: Semaphore,
    room: Semaphore,
}

pub async fn run(context: Arc<Context>) {
    let cache = Cache::watch(&context.client, Config::default(), Some);
    cache.synced().await;
    let triggers = stream::select(
        cluster_changes(&context, cache.store.clone()),
        config_map_changes(&context, cache.store.clone()),
    );
    let addons = Arc::new(Addons {
        context,
        cache,
        receipts: Mutex::default(),
        parser: Semaphore::new(1),
        room: Semaphore::new(ROOM),
    });
    queue::run("addons", &addons.context, &addons.cache, triggers, |addon| {
        Arc::clone(&addons).reconcile(addon)
    })
    .await;
}

impl Addons {
    async fn reconcile(self: Arc<Self>, cached: Arc<GuestAddon>) -> anyhow::Result<Next> {
        let (context, mut next) = (&*self.context, Next::default());
        // The cache may lack our own last write, and with it a part of the inventory.
        let api = context.api::<GuestAddon>(&cached.namespace().unwrap_or_default());
        let Some(mut addon) = api.get_opt(&cached.name_any()).await? else { return Ok(next) };
        if addon.metadata.deletion_timestamp.is_some() {
            return Box::pin(self.remove(&addon)).await;
        }
        let key = ObjectRef::from_obj(&addon);
        let mut receipts = self.receipts().remove(&key).unwrap_or_default();
        let mut status = StatusUpdate::default();
        let outcome = Box::pin(self.converge(&mut addon, &mut receipts, &mut status)).await;
        self.keep_receipts(key, receipts);

        next.by(Timestamp::now() + REPAIR_INTERVAL);
        status.condition(READY, outcome.inspect_err(|_| next.retry()));
        let conditions = addon.status.as_ref().map(|status| &*status.conditions);
        Box::pin(status.write(context, &addon, conditions.unwrap_or_default())).await?;
        Ok(next)
    }

    async fn converge(
        &self,
        addon: &mut GuestAddon,
        receipts: &mut Receipts,
        status: &mut StatusUpdate,
    ) -> Result<Note, Failure> {
        let context = &*self.context;
        let cluster = cluster_of(context, addon, &addon.spec.cluster_name)?;
        let siblings = self.siblings(addon);
        check_rules(context, addon, &cluster, &siblings)?;
        let turn = self.parser.acquire().await;
        let mut objects = Box::pin(read_objects(context, addon, &cluster)).await?;
        let _room = self.room.acquire_many(bundle::size(&objects).min(ROOM) as u32).await;
        drop(turn);
        let guest = context.guest(&cluster).await?;
        let mut remarks = Vec::new();
        if let Some(wanted) = &addon.spec.cilium_ipsec {
            let (secret, generation) =
                Box::pin(ipsec::ensure(context, &cluster, &guest, wanted)).await?;
            objects.push(secret);
            remarks.push(format!("the IPsec key is of generation {generation}"));
        }
        let objects = bundle::arrange(objects)?;

        let (mut inventory, left) = prune::split(&objects, addon.inventory());
        Box::pin(record_intent(context, addon, [&*inventory, &*left].concat())).await?;
        let mut discovery = Discovery::new(guest.client.clone());
        let installer = Installer::new(addon, &siblings, &mut discovery, receipts);
        let uids = installer.install(&guest, &objects).await?;
        let kept = prune::prune(addon, &siblings, &mut discovery, left, &uids).await?;
        if !kept.is_empty() {
            remarks.push(format!("kept until spec.alsoPrune covers them: {}", kept.len()));
        }
        inventory.extend(kept);

        let stored = addon.status.clone().unwrap_or_default();
        status.field("inventory", &stored.inventory, &inventory);
        status.field("hash", &stored.hash, &Some(bundle::hash(&objects)));
        remarks.insert(0, format!("objects applied: {}", objects.len()));
        Ok(Note::new("Applied", remarks.join("; ")))
    }

    async fn remove(&self, addon: &GuestAddon) -> anyhow::Result<Next> {
        finalize(&self.context, addon, &addon.spec.cluster_name, |guest| async move {
            let mut discovery = Discovery::new(guest.client.clone());
            let (siblings, all) = (self.siblings(addon), addon.inventory().to_vec());
            prune::prune(addon, &siblings, &mut discovery, all, &HashSet::new()).await.map(drop)
        })
        .await
    }

    /// The cluster's other add-ons.
    fn siblings(&self, addon: &GuestAddon) -> Vec<Arc<GuestAddon>> {
        let namespace = addon.namespace().unwrap_or_default();
        self.cache.store.state_filter(|other| {
            is_for(other, &namespace, &addon.spec.cluster_name)
                && other.metadata.name != addon.metadata.name
        })
    }

    fn keep_receipts(&self, addon: ObjectRef<GuestAddon>, receipts: Receipts) {
        let mut all = self.receipts();
        all.retain(|addon, _| self.cache.store.get(addon).is_some());
        all.insert(addon, receipts);
    }

    fn receipts(&self) -> MutexGuard<'_, HashMap<ObjectRef<GuestAddon>, Receipts>> {
        self.receipts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The webhook cannot see a Cluster that comes later, nor two add-ons that arrive together.
fn check_rules(
    context: &Context,
    addon: &GuestAddon,
    cluster: &Cluster,
    siblings: &[Arc<GuestAddon>],
) -> Result<(), Failure> {
    let seniority = |addon: &GuestAddon| (addon.creation_timestamp(), addon.name_any());
    let elders = siblings.iter().map(Arc::as_ref).filter(|one| seniority(one) < seniority(addon));
    let findings = rules::check(addon, Some(cluster), elders, false).graded(&context.settings);
    findings.iter().find(|finding| finding.is_denial()).map_or(Ok(()), |finding| {
        let reason = if finding.rule == Rule::AddonConflict { CNI_CONFLICT } else { FLAGS_MISSING };
        Err(Failure::problem(reason, finding.message().to_string()))
    })
}

/// Everything is read and parsed before anything is applied.
async fn read_objects(
    context: &Context,
    addon: &GuestAddon,
    cluster: &Cluster,
) -> Result<Vec<Object>, Failure> {
    let (files, mut objects) = sources::read(context, addon).await?;
    let variables = Variables::new(cluster, context.endpoint(cluster), &addon.spec.variables);
    // Megabytes of YAML must not hold up a thread that also answers the API server.
    let parsed = tokio::task::spawn_blocking(move || bundle::parse(&files, variables)).await;
    objects.extend(parsed.map_err(|error| Failure::Transient(error.to_string()))??);
    Ok(objects)
}

/// Comes before any write to the guest, so that a crash leaves nothing there that is not listed.
async fn record_intent(
    context: &Context,
    addon: &mut GuestAddon,
    inventory: Vec<Entry>,
) -> kube::Result<()> {
    let listed: HashSet<_> = addon.inventory().iter().map(|one| (&one.id, one.kept)).collect();
    if !inventory.iter().all(|one| listed.contains(&(&one.id, one.kept))) {
        let patch = json!({
            "metadata": {"resourceVersion": addon.resource_version()},
            "status": {"inventory": inventory},
        });
        let api = context.api::<GuestAddon>(&addon.namespace().unwrap_or_default());
        *addon = api.patch_status(&addon.name_any(), &patch_params(), &Patch::Merge(patch)).await?;
    }
    add_finalizer(context, addon).await
}

fn is_for(addon: &GuestAddon, namespace: &str, cluster: &str) -> bool {
    addon.metadata.namespace.as_deref() == Some(namespace) && addon.spec.cluster_name == cluster
}

/// Only metadata is watched, and none of it is kept.
fn config_map_changes(
    context: &Context,
    addons: Store<GuestAddon>,
) -> impl Stream<Item = ObjectRef<GuestAddon>> + Send + use<> {
    let maps = Api::<PartialObjectMeta<ConfigMap>>::all(context.client.clone());
    events(maps, Config::default()).flat_map(move |event| {
        references(match event {
            Event::Apply(map) | Event::Delete(map) => addons.state_filter(|addon| {
                let mut sources = addon.spec.manifests.iter();
                addon.metadata.namespace == map.metadata.namespace
                    && sources.any(|source| source.config_map == map.metadata.name)
            }),
            // Anything may have happened while the watch was down.
            Event::InitDone => addons.state(),
            Event::Init | Event::InitApply(_) => Vec::new(),
        })
    })
}

fn references(addons: Vec<Arc<GuestAddon>>) -> impl Stream<Item = ObjectRef<GuestAddon>> {
    stream::iter(addons).map(|addon| ObjectRef::from_obj(&*addon))
}
