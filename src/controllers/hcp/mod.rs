//! The Cluster controller: keeps an hcp cluster joinable, and reports on Clusters of every mode.

mod addresses;
mod config;
mod keeper;
mod per_server;
mod publication;
pub mod registration;
mod spec;
mod turn;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::reflector::ObjectRef;
use tokio::sync::mpsc;

use self::addresses::Memory;
use self::turn::{Turn, Turns};
use super::Context;
use super::cache::Cache;
use super::context::SWEEP_INTERVAL;
use super::queue::{self, Next};
use super::status::{Failure, Note, StatusUpdate};
use super::stored::StoredCluster;
use crate::guest::Guest;
use crate::k3k::Cluster;

pub const SPEC_VALID: &str = "SpecValid";
pub const CONFIG_IN_SYNC: &str = "ConfigInSync";
pub const ENDPOINTS_PUBLISHED: &str = "EndpointsPublished";
pub const REGISTRATION_READY: &str = "RegistrationReady";

pub const MISSING_SAN: &str = "CertificateMissingSAN";

const PASSES_AT_ONCE: usize = 16;
/// How long a guest may hold up other passes before it has answered, and after.
const PATIENCE_WITH_SILENCE: Duration = Duration::from_millis(100);
const PATIENCE_WITH_WORK: Duration = Duration::from_secs(2);

struct Hcp {
    context: Arc<Context>,
    servers: Cache<Pod>,
    /// By the Cluster's uid. A pass takes its entry out, and puts it back when it is done.
    memories: Mutex<HashMap<String, Memory>>,
    /// Asks for a pass.
    wake: mpsc::UnboundedSender<ObjectRef<StoredCluster>>,
    /// A pass takes one turn to reach its guest, and another to work on it.
    arriving: Turns,
    working: Turns,
}

pub async fn run(context: Arc<Context>) {
    let (wake, mut woken) = mpsc::unbounded_channel();
    let servers = per_server::watch_servers(&context.client);
    servers.synced().await;
    let woken = stream::poll_fn(move |cx| woken.poll_recv(cx));
    let triggers = stream::select_all([
        context.endpoint_changes().boxed(),
        servers.changes().flat_map(|pod| stream::iter(per_server::cluster_of(&pod))).boxed(),
        woken.boxed(),
    ]);
    let (arriving, working) = (Turns::new(PASSES_AT_ONCE), Turns::new(PASSES_AT_ONCE));
    let hcp =
        Arc::new(Hcp { context, servers, memories: Mutex::default(), wake, arriving, working });
    let passes = queue::run("hcp", &hcp.context, &hcp.context.clusters, triggers, |cluster| {
        Arc::clone(&hcp).reconcile(cluster)
    });
    tokio::join!(passes, hcp.sweep());
}

impl Hcp {
    async fn reconcile(self: Arc<Self>, cluster: Arc<StoredCluster>) -> anyhow::Result<Next> {
        let mut turn = self.arriving.wait().await;
        // It may have changed during the wait.
        let latest = self.context.clusters.get(cluster.namespace(), cluster.name());
        let Some(cluster) = latest else { return Ok(Next::default()) };
        let uid = cluster.metadata.uid.clone().unwrap_or_default();
        let mut memory = self.memories().remove(&uid).unwrap_or_default();
        let (mut status, mut next) = (StatusUpdate::default(), Next::default());
        if cluster.is_terminating() {
            return Ok(next);
        }
        status.condition(SPEC_VALID, spec::check(&self.context, &cluster));
        // Acting on part of a spec could take away what the whole of it asks for.
        if cluster.unreadable.iter().all(|path| path.starts_with("status.")) {
            let in_sync = Box::pin(config::check(&self.context, &cluster)).await;
            status.condition(CONFIG_IN_SYNC, retried(in_sync, &mut next));
            if cluster.is_hcp() {
                Box::pin(self.keep_joinable(
                    &cluster,
                    &mut memory,
                    &mut turn,
                    &mut status,
                    &mut next,
                ))
                .await;
                self.memories().insert(uid, memory);
            }
        }
        Box::pin(status.write(&self.context, &*cluster, &cluster.status.conditions)).await?;
        Ok(next)
    }

    async fn keep_joinable<'a>(
        &'a self,
        cluster: &StoredCluster,
        memory: &mut Memory,
        turn: &mut Turn<'a>,
        status: &mut StatusUpdate,
        next: &mut Next,
    ) {
        let context = &*self.context;
        let stored_command = &cluster.status.hcp_registration;
        let endpoint = match context.endpoint(cluster) {
            Ok(endpoint) => endpoint,
            Err(absent) => {
                *memory = Memory::default();
                status.condition(ENDPOINTS_PUBLISHED, Err(absent.clone()));
                status.condition(REGISTRATION_READY, Err(absent));
                status.field("hcpRegistration", stored_command, &None);
                let withdrawn = Box::pin(registration::withdraw(context, cluster, next));
                status.step(turn.yield_after(PATIENCE_WITH_SILENCE, withdrawn).await);
                return status.step(per_server::remove_service(context, cluster).await);
            }
        };
        status.step(addresses::default_sans(context, cluster, &endpoint).await);
        let guest = turn.yield_after(PATIENCE_WITH_SILENCE, Box::pin(context.guest(cluster))).await;
        let (published, registered) = match guest {
            Ok(guest) => {
                *turn = self.working.wait().await;
                let work = Box::pin(async {
                    let published = self.publish(cluster, &endpoint, &guest, memory, next).await;
                    (
                        published,
                        registration::ensure(context, cluster, &endpoint, &guest, next).await,
                    )
                });
                turn.yield_after(PATIENCE_WITH_WORK, work).await
            }
            Err(failure) => (Err(failure.clone()), Err(failure)),
        };
        status.condition(ENDPOINTS_PUBLISHED, retried(published, next));
        status.condition(REGISTRATION_READY, retried(registered, next));
        // The stock CRD prunes this field, so its absence is no reason to write.
        let command = registration::command_without_token(cluster, &endpoint);
        status.field("hcpRegistration", &stored_command.clone().or(command.clone()), &command);
    }

    /// Stops watching the guests of deleted Clusters, and counts the others.
    async fn sweep(&self) {
        loop {
            let clusters = self.context.clusters.store.state();
            let uids: HashSet<_> =
                clusters.iter().filter_map(|c| c.metadata.uid.as_ref()).collect();
            self.memories().retain(|uid, _| uids.contains(uid));
            for kind in [SPEC_VALID, CONFIG_IN_SYNC, ENDPOINTS_PUBLISHED, REGISTRATION_READY] {
                for status in ["True", "False", "Unknown"] {
                    let conditions = clusters.iter().flat_map(|c| &c.status.conditions);
                    let count =
                        conditions.filter(|c| c.type_ == kind && c.status == status).count();
                    let labels = [("condition", kind), ("status", status)];
                    self.context.metrics.clusters.get_or_create(&labels).set(count as i64);
                }
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    fn memories(&self) -> MutexGuard<'_, HashMap<String, Memory>> {
        self.memories.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What mends these failures is a Secret, a certificate or DNS, and no watch reports those.
fn retried(outcome: Result<Note, Failure>, next: &mut Next) -> Result<Note, Failure> {
    outcome.inspect_err(|_| next.retry())
}

/// Fails unless the guest's serving certificate covers each of `hosts`.
fn require_sans(
    cluster: &Cluster,
    guest: &Guest,
    hosts: impl IntoIterator<Item = String>,
) -> Result<(), Failure> {
    let missing: Vec<_> =
        hosts.into_iter().filter(|host| !guest.certificate_covers(host)).collect();
    match missing.is_empty() {
        true => Ok(()),
        false => Err(Failure::problem(MISSING_SAN, how_to_add_sans(cluster, &missing))),
    }
}

fn how_to_add_sans(cluster: &Cluster, missing: &[String]) -> String {
    let is_listed = |host: &String| cluster.sans().any(|san| san.to_string() == *host);
    let first_step = if missing.iter().all(is_listed) { "" } else { "add to spec.tlsSANs, then " };
    format!(
        "the serving certificate lacks {}; {first_step}{}",
        listed(missing),
        cluster.how_to_restart()
    )
}

/// The first few, so that the fix which follows them still fits in the message.
fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(10).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
