//! Private access: a NetBird proxy in front of a guest's API.

mod grants;
mod keys;
mod kind;
mod proxy;
mod rules;
mod token;

use std::net::SocketAddr;
use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::runtime::reflector::ObjectRef;
use kube::runtime::watcher::Config;
use kube::{CustomResourceExt, ResourceExt};

use self::kind::{LABEL, PrivateAccess};
use self::proxy::Proxy;
use self::token::{Allowance, Issuer};
use super::apply::{apply, apply_ours, get_ours, secret_text};
use super::cache::Cache;
use super::guard::Guard;
use super::optional::{add_finalizer, cluster_changes, cluster_of, finalize};
use super::queue::{self, Next};
use super::status::{Failure, Note, StatusUpdate};
use super::{Context, endpoint};
use crate::guest;
use crate::k3k::{Cluster, names};
use crate::text::quoted;

pub const GUARDS: &[Guard] = &[Guard::of::<PrivateAccess>()];

const READY: &str = "Ready";
const GROUP_RESERVED: &str = "GroupReserved";
const ROLE_NOT_FOUND: &str = "RoleNotFound";
/// No watch reports a changed key, a revoked token or a guest that has gone down.
const CHECK_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![PrivateAccess::crd()]
}

pub async fn run(context: Arc<Context>) {
    let accesses = Cache::<PrivateAccess>::watch(&context.client, Config::default(), Some);
    let deployments =
        Cache::watch(&context.client, Config::default().labels(LABEL), |deployment| {
            Some(Deployment { spec: None, ..deployment })
        });
    accesses.synced().await;
    let triggers = stream::select(
        deployments.changes().flat_map(|deployment| stream::iter(owner_of(&deployment))),
        cluster_changes(&context, accesses.store.clone()),
    );
    let allowance = Arc::new(Allowance::default());
    queue::run("private-access", &context, &accesses, triggers, |access| {
        reconcile(Arc::clone(&context), Arc::clone(&allowance), access)
    })
    .await;
}

fn owner_of(deployment: &Deployment) -> Option<ObjectRef<PrivateAccess>> {
    let namespace = deployment.metadata.namespace.as_deref();
    let mut owners = deployment.owner_references().iter();
    owners.find_map(|owner| ObjectRef::from_owner_ref(namespace, owner, ()))
}

async fn reconcile(
    context: Arc<Context>,
    allowance: Arc<Allowance>,
    access: Arc<PrivateAccess>,
) -> anyhow::Result<Next> {
    let (context, access) = (&*context, &*access);
    if access.metadata.deletion_timestamp.is_some() {
        let revoke = |guest: Arc<_>| async move {
            grants::revoke(&guest, access).await.map_err(Failure::in_guest)
        };
        return Box::pin(finalize(context, access, &access.spec.cluster_name, revoke)).await;
    }
    let (mut status, mut next) = (StatusUpdate::default(), Next::default());
    next.by(Timestamp::now().saturating_add(CHECK_INTERVAL)?);
    let outcome = Box::pin(open(context, &allowance, access, &mut next)).await;
    status.condition(READY, outcome.inspect_err(|_| next.retry()));
    let stored = access.status.clone().unwrap_or_default();
    status.field("meshName", &stored.mesh_name, &Some(access.mesh_name()));
    Box::pin(status.write(context, access, &stored.conditions)).await?;
    Ok(next)
}

async fn open(
    context: &Context,
    allowance: &Allowance,
    access: &PrivateAccess,
    next: &mut Next,
) -> Result<Note, Failure> {
    // The object may have been stored while the webhook was not registered.
    if let Some(reserved) = rules::reserved_groups(&access.spec).first() {
        let message = format!("{}: {}", reserved.field, reserved.message());
        return Err(Failure::problem(GROUP_RESERVED, message));
    }
    let cluster = cluster_of(context, access, &access.spec.cluster_name)?;
    let (guest, service) = (context.guest(&cluster).await?, service_address(context, &cluster)?);
    add_finalizer(context, access).await?;
    // Before anything else can fail: a group that has left the spec must lose its access.
    let account = Box::pin(grants::ensure(&guest, access)).await.map_err(Failure::in_guest)?;
    let keys = Box::pin(keys::ensure(context, access)).await?;

    let (namespace, settings) = (cluster.namespace(), &context.settings.private_access);
    let secrets = context.api::<Secret>(namespace);
    let mounted = get_ours(&secrets, &access.object_name(), access).await?;
    let issuer = Issuer {
        guest: &guest,
        allowance,
        holder: access.uid().unwrap_or_default(),
        account: &account,
        groups: &access.spec.groups,
        ttl: settings.token_ttl.0.0,
    };
    let handed_out = mounted.as_ref().and_then(|secret| secret_text(secret, proxy::TOKEN_KEY));
    let token = Box::pin(issuer.ensure(handed_out)).await?;
    next.by(token.renew_at);

    let proxy =
        Proxy { access, settings, service, keys: &keys, token: &token.text, ca: guest.ca() };
    apply(&secrets, mounted, &proxy.secret()).await?;
    let deployment =
        Box::pin(apply_ours(&context.api(namespace), &proxy.deployment(), access)).await?;
    Box::pin(apply_ours(&context.api(namespace), &proxy.disruption_budget(), access)).await?;
    keys::withdraw_unused(context, access).await?;

    if let Some(role) = grants::missing_role(&guest, access).await.map_err(Failure::in_guest)? {
        let message = format!(
            "the guest has no ClusterRole {}; create it, or correct the name",
            quoted(role)
        );
        return Err(Failure::problem(ROLE_NOT_FOUND, message));
    }
    proxy::require_available(&deployment)?;
    let command = format!("netbird kubernetes write-kubeconfig {}", access.mesh_name());
    Ok(Note::new(READY, format!("the proxy is available; users run: {command}")))
}

fn service_address(context: &Context, cluster: &Cluster) -> Result<SocketAddr, guest::Error> {
    let address = context.service(cluster).and_then(|service| endpoint::inside_host(&service));
    let name = names::derived(cluster.name(), names::SERVICE);
    address.ok_or_else(|| guest::Error::NotProvisioned(format!("Service {name}")))
}
