//! The WorkerPool controller.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::bootstrap::{self, Writer};
use super::contract::{self, CapiCluster, Machine};
use super::kinds::{HostedControlPlane, Pairing, PoolStatus, WorkerPool};
use super::machines::{self, Workshop};
use super::plan::{self, Member, Place, Step};
use super::target::{self, Target};
use super::template::{Provider, TEMPLATE_FAILED};
use crate::controllers::Context;
use crate::controllers::apply::delete;
use crate::controllers::endpoint::Route;
use crate::controllers::optional::{add_finalizer, finalize};
use crate::controllers::queue::Next;
use crate::controllers::status::{Failure, Note, StatusUpdate};
use crate::k3s::token::ca_hash;
use crate::text::sha256_hex;

const READY: &str = "Ready";

pub async fn reconcile(context: Arc<Context>, pool: Arc<WorkerPool>) -> anyhow::Result<Next> {
    let (context, pool) = (&*context, &*pool);
    let stored = pool.status.clone().unwrap_or_default();
    if pool.metadata.deletion_timestamp.is_some() {
        return revoke_tokens(context, pool, &stored).await;
    }
    let mut status = StatusUpdate::default();
    let mut pass = Pass {
        context,
        pool,
        machines: Vec::new(),
        nodes: stored.machines.iter().map(|one| (one.name.clone(), one.node.clone())).collect(),
        stored: &stored,
        status: &mut status,
        next: Next::default(),
    };
    let outcome = Box::pin(pass.run()).await;
    let mut next = pass.next;
    if let Err(failure) = outcome {
        next.retry();
        status.condition(READY, Err(failure));
    }
    Box::pin(status.write(context, pool, &stored.conditions)).await?;
    Ok(next)
}

/// The garbage collector removes all the rest, and Cluster API drains the Nodes.
async fn revoke_tokens(
    context: &Context,
    pool: &WorkerPool,
    stored: &PoolStatus,
) -> anyhow::Result<Next> {
    let cluster = pool.spec.cluster_name.as_deref().unwrap_or_default();
    finalize(context, pool, cluster, |guest| async move {
        // Cluster API may have been uninstalled, and the status has the names too.
        let live = machines::list(context, pool).await.unwrap_or_default();
        let mut names: BTreeSet<_> = live.iter().map(ResourceExt::name_any).collect();
        names.extend(stored.machines.iter().map(|machine| machine.name.clone()));
        for name in names {
            bootstrap::tokens(&guest, pool, &bootstrap::secret_name(&name)).revoke_all().await?;
        }
        Ok(())
    })
    .await
}

struct Pass<'a> {
    context: &'a Context,
    pool: &'a WorkerPool,
    machines: Vec<Machine>,
    /// By Machine. An entry stays until the Machine's parts are gone, and has its Node only once
    /// the token is revoked.
    nodes: BTreeMap<String, Option<String>>,
    stored: &'a PoolStatus,
    status: &'a mut StatusUpdate,
    next: Next,
}

impl Pass<'_> {
    async fn run(&mut self) -> Result<(), Failure> {
        let (context, pool) = (self.context, self.pool);
        let plane = super::admission::control_plane(pool, &context.client).await?;
        // At once, even when paused: later the name could lead to a cluster that the guard never saw.
        if let (None, Some(plane)) = (&pool.spec.cluster_name, &plane) {
            let pin = json!({"clusterName": plane.spec.cluster_name});
            return super::amend_spec(context, pool, pin).await;
        }
        let linked = link(context, pool, plane).await;
        let capi_cluster = linked.as_ref().ok().map(|(_, cluster)| cluster);
        if contract::is_paused(pool, capi_cluster, &self.stored.conditions, self.status) {
            return Ok(());
        }
        let listed = machines::list(context, pool).await.map(|live| self.machines = live);
        if listed.is_ok() {
            self.report_machines();
        }
        if linked.is_err() {
            self.empty_if_unwanted().await?;
        }
        let (plane, capi_cluster) = linked?;
        listed?;
        add_finalizer(context, pool).await?;
        let outcome = Box::pin(self.converge(&plane, &capi_cluster)).await;
        self.report_machines();
        outcome
    }

    /// With no control plane to follow, the Machines themselves name their Cluster.
    async fn empty_if_unwanted(&mut self) -> kube::Result<()> {
        let Some(machine) = self.machines.first() else { return Ok(()) };
        let clusters = self.context.api::<CapiCluster>(&self.pool.namespace().unwrap_or_default());
        let cluster = clusters.get_opt(&machine.spec.cluster_name).await?;
        if cluster.as_ref().is_some_and(|cluster| cluster.spec.paused) {
            return Ok(());
        }
        let is_ending =
            cluster.is_some_and(|cluster| cluster.metadata.deletion_timestamp.is_some());
        if is_ending || self.pool.spec.replicas == 0 { self.delete_all().await } else { Ok(()) }
    }

    async fn converge(
        &mut self,
        plane: &HostedControlPlane,
        capi_cluster: &CapiCluster,
    ) -> Result<(), Failure> {
        let (context, pool) = (self.context, self.pool);
        for machine in &self.machines {
            self.status.step(machines::update(context, pool, machine).await);
        }
        // Cluster API waits for a Cluster's Machines to go, and deletes only those that it owns.
        let is_ending = capi_cluster.metadata.deletion_timestamp.is_some();
        let replicas = if is_ending { 0 } else { pool.spec.replicas.try_into().unwrap_or(0) };
        // This much must work when the guest has gone.
        if replicas == 0 {
            self.delete_all().await?;
        }

        let target = Target::of(context, plane).await?;
        let provider = Provider::of(context, pool).await?;
        let workshop =
            Workshop { pool, provider, data: Writer { context, plane, target: &target } };
        self.tend(&workshop).await?;
        if target.is_upgrading() {
            let message = "Machines wait until the servers run the Cluster's version";
            return Err(Failure::problem("ControlPlaneUpgrading", message));
        }
        let places = places(pool, plane, &target);
        let steps = plan::steps(&pool.name_any(), replicas, &places, self.members(&places));
        let outcome = Box::pin(self.take(steps, &workshop, capi_cluster)).await;

        let members = self.members(&places);
        let up_to_date = count(members.iter().filter(|member| member.is_current));
        self.status.field("upToDateReplicas", &self.stored.up_to_date_replicas, &up_to_date);
        outcome?;
        self.status.condition(READY, progress(replicas, &members));
        Ok(())
    }

    /// Renews and revokes tokens, and removes what has no Machine. One that fails stops no other.
    async fn tend(&mut self, workshop: &Workshop<'_>) -> Result<(), Failure> {
        let mut leftovers: BTreeSet<_> = self.nodes.keys().cloned().collect();
        leftovers.extend(workshop.clones().await?);
        for machine in &self.machines {
            let name = machine.name_any();
            leftovers.remove(&name);
            let node = self.nodes.entry(name.clone()).or_default();
            let outcome = match machine.node() {
                Some(joined) if node.as_deref() == Some(joined) => continue,
                None if !machine.is_deleting() => workshop.renew(&name, &mut self.next).await,
                _ => workshop.spend(&name).await,
            };
            self.status.step(outcome.map(|()| *node = machine.node().map(Into::into)));
        }
        for name in leftovers {
            let outcome = workshop.discard(&name).await;
            self.status.step(outcome.map(|()| drop(self.nodes.remove(&name))));
        }
        Ok(())
    }

    async fn take(
        &mut self,
        steps: Vec<Step<'_>>,
        workshop: &Workshop<'_>,
        capi_cluster: &CapiCluster,
    ) -> Result<(), Failure> {
        for step in steps {
            match step {
                Step::Create(name, place) => {
                    let template = workshop.provider.template_for(capi_cluster).await;
                    let template = template.map_err(|cause| {
                        machines::failed(TEMPLATE_FAILED, "use the template", cause)
                    })?;
                    self.machines
                        .push(workshop.create(&template, &name, place, &mut self.next).await?);
                    self.nodes.insert(name, None);
                }
                Step::Delete(name) => self.delete(&name).await?,
            }
        }
        Ok(())
    }

    async fn delete_all(&mut self) -> kube::Result<()> {
        for name in self.machines.iter().map(ResourceExt::name_any).collect::<Vec<_>>() {
            self.delete(&name).await?;
        }
        Ok(())
    }

    async fn delete(&mut self, name: &str) -> kube::Result<()> {
        let api = self.context.api(&self.pool.namespace().unwrap_or_default());
        for machine in &mut self.machines {
            if machine.name_any() == name && !machine.is_deleting() {
                delete(&api, machine).await?;
                machine.metadata.deletion_timestamp = Some(Timestamp::now().into());
            }
        }
        Ok(())
    }

    fn members(&self, places: &[Place]) -> Vec<Member> {
        let member = |machine: &Machine| Member {
            name: machine.name_any(),
            domain: machine.spec.failure_domain.clone(),
            is_current: places.iter().any(|place| place.hash == machines::hash_of(machine))
                && !machine.needs_remediation(),
            is_ready: machine.is_ready() && !machine.needs_remediation(),
            is_idle: machine.is_known_not_to_serve(),
            is_deleting: machine.is_deleting(),
            is_marked: machine.is_marked_for_deletion(),
        };
        self.machines.iter().map(member).collect()
    }

    fn report_machines(&mut self) {
        let Self { status, stored, machines, nodes, .. } = self;
        for machine in &*machines {
            nodes.entry(machine.name_any()).or_default();
        }
        let pairings = nodes.clone().into_iter().map(|(name, node)| Pairing { name, node });
        status.field("machines", &stored.machines, &pairings.collect());
        status.field("replicas", &stored.replicas, &count(machines.iter()));
        let ready = machines.iter().filter(|machine| machine.is_ready());
        status.field("readyReplicas", &stored.ready_replicas, &count(ready));
        status.field("selector", &stored.selector, &Some(machines::selector(self.pool)));
    }
}

/// The control plane and its Cluster API Cluster, if it still leads where the guard saw it lead.
async fn link(
    context: &Context,
    pool: &WorkerPool,
    plane: Option<HostedControlPlane>,
) -> Result<(HostedControlPlane, CapiCluster), Failure> {
    let name = &pool.spec.control_plane_name;
    let plane =
        plane.filter(|plane| plane.metadata.deletion_timestamp.is_none()).ok_or_else(|| {
            let message = format!("there is no HostedControlPlane {name} in this namespace");
            Failure::problem("ControlPlaneNotFound", message)
        })?;
    let led_to = &plane.spec.cluster_name;
    if let Some(pinned) = pool.spec.cluster_name.as_ref().filter(|pinned| *pinned != led_to) {
        let message = format!(
            "HostedControlPlane {name} leads to Cluster {led_to}, and this pool is for {pinned}; \
             create the pool again"
        );
        return Err(Failure::problem("ControlPlaneReplaced", message));
    }
    let capi_cluster = target::capi_cluster(context, &plane).await?;
    Ok((plane, capi_cluster))
}

/// Changing what goes into a hash replaces every Machine of every pool.
fn places(pool: &WorkerPool, plane: &HostedControlPlane, target: &Target) -> Vec<Place> {
    let Target { endpoint, guest, version, .. } = target;
    // A node's address moves whenever a host node is not Ready, which must not cost machines.
    let is_movable = endpoint.route == Route::NodePort;
    let place = |domain: Option<&String>| {
        let configuration = json!([
            pool.spec.infrastructure_ref.name,
            domain,
            plane.capi_cluster_name(),
            bootstrap::agent_args(&plane.spec),
            version.release(),
            (!is_movable).then_some(&endpoint.host),
            endpoint.port,
            ca_hash(guest.ca(), Timestamp::now()),
        ]);
        Place { domain: domain.cloned(), hash: sha256_hex(configuration.to_string().as_bytes()) }
    };
    match pool.spec.failure_domains.as_slice() {
        [] => vec![place(None)],
        domains => domains.iter().map(Some).map(place).collect(),
    }
}

/// It gives no count, so that each Machine's progress is not one more Event.
fn progress(replicas: usize, members: &[Member]) -> Result<Note, Failure> {
    let (reason, message) = if members.iter().any(|m| !m.is_current && !m.is_deleting) {
        ("RollingOut", "stale Machines are being replaced, one at a time")
    } else if members.len() > replicas {
        ("ScalingDown", "Cluster API is deleting Machines")
    } else if members.iter().any(|member| !member.is_ready) {
        ("WaitingForNodes", "not every Machine is Ready; see their conditions")
    } else {
        return Ok(Note::new(READY, "every Machine is Ready and up to date"));
    };
    Err(Failure::problem(reason, message))
}

fn count(items: impl Iterator) -> Option<i32> {
    items.count().try_into().ok()
}
