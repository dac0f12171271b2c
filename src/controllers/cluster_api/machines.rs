//! One Machine of a pool, with its clone, its bootstrap data and its token.
//!
//! The clone is made first and removed last. Secrets cannot be listed, so it is the clone that
//! shows where an attempt was cut short.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::api::{DynamicObject, ListParams, Patch};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::bootstrap::{self, TOKEN, Writer, secret_name};
use super::contract::{Bootstrap, CLUSTER_LABEL, Deletion, Machine, MachineSpec};
use super::kinds::WorkerPool;
use super::plan::Place;
use super::template::Provider;
use crate::controllers::Context;
use crate::controllers::apply::{
    apply, delete, get_ours, is_ours, owned_by, patch_params, post_params, secret_text,
};
use crate::controllers::queue::Next;
use crate::controllers::status::{Failure, HOST_REFUSED};
use crate::text::escaped;

pub const POOL_LABEL: &str = "k3k-gate.io/worker-pool";
const HASH: &str = "k3k-gate.io/config-hash";

pub fn selector(pool: &WorkerPool) -> String {
    format!("{POOL_LABEL}={}", pool.name_any())
}

pub fn hash_of(machine: &Machine) -> &str {
    machine.annotations().get(HASH).map_or("", String::as_str)
}

/// The pool's Machines, the oldest first. A cache that lagged would have us make too many.
pub async fn list(context: &Context, pool: &WorkerPool) -> kube::Result<Vec<Machine>> {
    let api = context.api::<Machine>(&pool.namespace().unwrap_or_default());
    let mut machines = api.list(&ListParams::default().labels(&selector(pool))).await?.items;
    machines.retain(|machine| is_ours(machine, pool));
    machines.sort_by_key(|machine| (machine.creation_timestamp(), machine.name_any()));
    Ok(machines)
}

/// Gives `live` the pool's labels, annotations and timeouts, none of which needs a new machine.
pub async fn update(context: &Context, pool: &WorkerPool, live: &Machine) -> Result<(), Failure> {
    let wanted = machine(pool, &live.name_any(), hash_of(live), live.spec.clone());
    let api = context.api(&pool.namespace().unwrap_or_default());
    Ok(apply(&api, Some(live.clone()), &wanted).await.map(drop)?)
}

fn machine(pool: &WorkerPool, name: &str, hash: &str, spec: MachineSpec) -> Machine {
    let mut metadata = owned_by(pool, name);
    let mut labels = pool.spec.machine_labels.clone();
    labels.extend(metadata.labels.unwrap_or_default());
    labels.insert(POOL_LABEL.into(), pool.name_any());
    labels.insert(CLUSTER_LABEL.into(), spec.cluster_name.clone());
    let mut annotations: BTreeMap<_, _> = pool.spec.machine_annotations.clone();
    annotations.insert(HASH.into(), hash.into());
    (metadata.labels, metadata.annotations) = (Some(labels), Some(annotations));
    let deletion = Deletion {
        node_drain_timeout_seconds: pool.spec.node_drain_timeout_seconds,
        node_deletion_timeout_seconds: pool.spec.node_deletion_timeout_seconds,
    };
    let deletion = Some(deletion).filter(|deletion| *deletion != Deletion::default());
    Machine { metadata, spec: MachineSpec { deletion, ..spec }, status: None }
}

/// Gives the step as the reason, whatever the cause.
pub fn failed(reason: &'static str, step: &str, cause: Failure) -> Failure {
    let cause = match cause {
        // This is the host's own text, which may quote a Secret.
        Failure::Transient(error) => {
            tracing::warn!(error = %escaped(&error, 500), "cannot {step}");
            "a call to the host failed; k3k-gate's log says why".into()
        }
        cause => cause.to_string(),
    };
    Failure::problem(reason, format!("cannot {step}: {cause}"))
}

/// Makes and removes the parts of a pool's Machines.
pub struct Workshop<'a> {
    pub pool: &'a WorkerPool,
    pub provider: Provider<'a>,
    pub data: Writer<'a>,
}

impl Workshop<'_> {
    /// If a step fails, it is the failure's reason, and what the others made is removed.
    pub async fn create(
        &self,
        template: &DynamicObject,
        name: &str,
        place: &Place,
        next: &mut Next,
    ) -> Result<Machine, Failure> {
        let spec = MachineSpec {
            cluster_name: self.data.plane.capi_cluster_name().into(),
            bootstrap: Bootstrap { data_secret_name: secret_name(name) },
            infrastructure_ref: self.provider.reference_to(name),
            version: Some(self.data.target.version.release()),
            failure_domain: place.domain.clone(),
            deletion: None,
        };
        let wanted = machine(self.pool, name, &place.hash, spec);
        let failed =
            |reason, what: &str, cause| failed(reason, &format!("create {what} {name}"), cause);
        let no_machine = |cause| failed("MachineFailed", "Machine", cause);
        // The token must not go to someone else's Machine that waits for a Secret of this name.
        get_ours(&self.machines(), name, self.pool).await.map_err(no_machine)?;
        let steps = async {
            let clone = self.provider.clone_of(template, &wanted.metadata);
            let cloned = self.provider.clones.create(&post_params(), &clone).await;
            let kind = &wanted.spec.infrastructure_ref.kind;
            cloned.map_err(|error| failed("CloneFailed", kind, error.into()))?;

            let written = async {
                let live = get_ours(&self.secrets(), &secret_name(name), self.pool).await?;
                self.data.write(self.pool, &secret_name(name), live, next).await
            };
            let no_data = |cause| failed("BootstrapDataFailed", "the Secret of Machine", cause);
            written.await.map_err(no_data)?;

            apply(&self.machines(), None, &wanted).await.map_err(|error| match error {
                // A Machine holds nothing secret, so whatever refused it may be quoted.
                kube::Error::Api(status) => {
                    no_machine(Failure::problem(HOST_REFUSED, status.message))
                }
                error => no_machine(error.into()),
            })
        };
        let created = Box::pin(steps).await;
        if created.is_err()
            && let Err(failure) = self.discard(name).await
        {
            tracing::warn!(%failure, "the next pass will remove the parts of Machine {name}");
        }
        created
    }

    /// Keeps the token of a Machine that has yet to join. It writes no Secret that is not there:
    /// anyone who may create a Machine can make it look like ours.
    pub async fn renew(&self, name: &str, next: &mut Next) -> Result<(), Failure> {
        match self.unspent_secret(name).await? {
            Some(live) => self.data.write(self.pool, &secret_name(name), Some(live), next).await,
            None => Ok(()),
        }
    }

    /// Revokes the token for good. The user-data stays, because some providers go on reading it.
    pub async fn spend(&self, name: &str) -> Result<(), Failure> {
        self.revoke(name).await?;
        if self.unspent_secret(name).await?.is_some() {
            let patch = Patch::Merge(json!({"data": {TOKEN: null}}));
            self.secrets().patch(&secret_name(name), &patch_params(), &patch).await?;
        }
        Ok(())
    }

    /// Removes the parts, unless the Machine exists: a create that failed may have landed.
    pub async fn discard(&self, name: &str) -> Result<(), Failure> {
        if self.machines().get_opt(name).await?.is_some() {
            return Ok(());
        }
        self.revoke(name).await?;
        if let Some(secret) = self.secret(name).await? {
            delete(&self.secrets(), &secret).await?;
        }
        let clone = self.provider.clones.get_opt(name).await?;
        if let Some(clone) = clone.filter(|clone| self.provider.has_made(clone)) {
            delete(&self.provider.clones, &clone).await?;
        }
        Ok(())
    }

    /// The names of the pool's clones.
    pub async fn clones(&self) -> kube::Result<Vec<String>> {
        let of_pool = ListParams::default().labels(&selector(self.pool));
        let clones = self.provider.clones.list_metadata(&of_pool).await?;
        Ok(clones.iter().filter(|c| self.provider.has_made(*c)).map(|c| c.name_any()).collect())
    }

    async fn revoke(&self, name: &str) -> Result<(), Failure> {
        let tokens = bootstrap::tokens(&self.data.target.guest, self.pool, &secret_name(name));
        Ok(tokens.revoke_all().await?)
    }

    async fn unspent_secret(&self, name: &str) -> kube::Result<Option<Secret>> {
        Ok(self.secret(name).await?.filter(|secret| secret_text(secret, TOKEN).is_some()))
    }

    async fn secret(&self, name: &str) -> kube::Result<Option<Secret>> {
        let secret = self.secrets().get_opt(&secret_name(name)).await?;
        Ok(secret.filter(|secret| is_ours(secret, self.pool)))
    }

    fn secrets(&self) -> Api<Secret> {
        self.data.context.api(self.data.target.cluster.namespace())
    }

    fn machines(&self) -> Api<Machine> {
        self.data.context.api(self.data.target.cluster.namespace())
    }
}
