//! `KubeconfigReady`: Cluster API's way into the guest, and the binding that gives it rights.

use base64::prelude::*;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::{ClusterRoleBinding, RoleRef, Subject};
use kube::api::{DeleteParams, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::certificate::ClientCa;
use super::contract::{self, CapiCluster, VALUE};
use super::kinds::HostedControlPlane;
use super::target::Target;
use crate::controllers::Context;
use crate::controllers::apply::{NAME_TAKEN, apply, delete, is_ours, post_params, secret_text};
use crate::controllers::queue::Next;
use crate::controllers::status::{Failure, Note};
use crate::guest::Guest;
use crate::guest::tokens::renewal_time;
use crate::k3k::names;
use crate::pki::issue::Pair;

const PREFIX: &str = "k3k-gate:cluster-api";
const RBAC: &str = "rbac.authorization.k8s.io";
/// The suffix of k3k's Secret with the guest's CAs, and its key.
const BOOTSTRAP: &str = "bootstrap";

pub async fn ensure(
    context: &Context,
    plane: &HostedControlPlane,
    capi_cluster: &CapiCluster,
    target: &Target,
    next: &mut Next,
) -> Result<Note, Failure> {
    let secrets = context.api::<Secret>(target.cluster.namespace());
    let name = format!("{}-kubeconfig", plane.capi_cluster_name());
    let live = secrets.get_opt(&name).await?;
    if live.as_ref().is_some_and(|live| !is_ours(live, plane) && !is_adoptable(live, capi_cluster))
    {
        let message = format!(
            "Secret {name} is neither k3k-gate's nor the Cluster API Cluster's; delete it if \
             nothing needs it"
        );
        return Err(Failure::problem(NAME_TAKEN, message));
    }

    let source = names::derived(target.cluster.name(), BOOTSTRAP);
    let unusable = |error: anyhow::Error| {
        Failure::problem("CAUnusable", format!("the client CA in Secret {source}: {error}"))
    };
    let ca = secrets.get_opt(&source).await?.as_ref().and_then(client_ca).ok_or_else(|| {
        let message = format!("k3k has not put the client CA in Secret {source} yet");
        Failure::Undecided(Note::new("WaitingForCA", message))
    })?;
    let ca = ClientCa::parse(&ca).map_err(unusable)?;
    // With the uid, a later control plane of this name does not revive this one's certificates.
    let group = format!("{PREFIX}:{}", plane.uid().unwrap_or_default());
    let (now, ttl) = (Timestamp::now(), context.settings.registration.ttl.0);
    let current = live.as_ref().and_then(|live| credentials_for(target, live)).and_then(|pair| {
        let expires = ca.expiry_of(&pair, &group).ok()?;
        (renewal_time(expires, ttl, now) > now).then_some((pair, expires))
    });
    let (pair, expires) =
        current.map_or_else(|| ca.issue(&group, now, ttl), Ok).map_err(unusable)?;
    next.by(renewal_time(expires, ttl, now));

    bind(&target.guest, plane, &group).await.map_err(Failure::in_guest)?;
    let file = render(plane.capi_cluster_name(), target, &pair);
    let mut wanted = contract::secret(plane, &name, plane.capi_cluster_name(), [(VALUE, file)]);
    match live {
        // Neither can be changed in place.
        Some(live) if live.type_ != wanted.type_ || live.immutable == Some(true) => {
            delete(&secrets, &live).await?;
            apply(&secrets, None, &wanted).await?
        }
        // Replaced whole, so that no earlier owner or annotation has a hold on our credentials.
        Some(live) if !live.owner_references().starts_with(wanted.owner_references()) => {
            wanted.metadata.resource_version = live.resource_version();
            secrets.replace(&name, &post_params(), &wanted).await?
        }
        live => apply(&secrets, live, &wanted).await?,
    };
    Ok(Note::new("Ready", format!("Secret {name} reaches {}", target.endpoint.url())))
}

/// Takes the rights from every certificate that `plane` has issued.
pub async fn unbind(guest: &Guest, plane: &HostedControlPlane) -> Result<(), Failure> {
    let bindings = Api::<ClusterRoleBinding>::all(guest.client.clone());
    let deleted = bindings.delete_opt(&binding_name(plane), &DeleteParams::default()).await;
    deleted.map(drop).map_err(Failure::in_guest)
}

/// Cluster API drains Nodes and applies ClusterResourceSets, so no smaller role will do.
async fn bind(guest: &Guest, plane: &HostedControlPlane, group: &str) -> kube::Result<()> {
    let wanted = ClusterRoleBinding {
        metadata: ObjectMeta { name: Some(binding_name(plane)), ..ObjectMeta::default() },
        role_ref: RoleRef {
            api_group: RBAC.into(),
            kind: "ClusterRole".into(),
            name: "cluster-admin".into(),
        },
        subjects: Some(vec![Subject {
            api_group: Some(RBAC.into()),
            kind: "Group".into(),
            name: group.into(),
            namespace: None,
        }]),
    };
    let bindings = Api::all(guest.client.clone());
    apply(&bindings, bindings.get_opt(&binding_name(plane)).await?, &wanted).await.map(drop)
}

fn binding_name(plane: &HostedControlPlane) -> String {
    format!("{PREFIX}:{}", plane.name_any())
}

/// Whether `cluster` owns it, and nothing else does.
fn is_adoptable(secret: &Secret, cluster: &CapiCluster) -> bool {
    matches!(secret.owner_references(), [owner] if Some(&owner.uid) == cluster.metadata.uid.as_ref())
}

fn client_ca(bootstrap: &Secret) -> Option<Pair> {
    let files: Value = serde_json::from_str(secret_text(bootstrap, BOOTSTRAP)?).ok()?;
    let file = |name| files.get(name)?.get("Content")?.as_str().filter(|pem| !pem.is_empty());
    Some(Pair { certificate: file("clientCA")?.into(), key: file("clientCAKey")?.into() })
}

/// The certificate in `secret`, unless the endpoint or the server's CA has changed since.
fn credentials_for(target: &Target, secret: &Secret) -> Option<Pair> {
    let file: Value = serde_json::from_str(secret_text(secret, VALUE)?).ok()?;
    let data = |path| BASE64_STANDARD.decode(file.pointer(path)?.as_str()?).ok();
    let pair = Pair {
        certificate: data("/users/0/user/client-certificate-data")?.try_into().ok()?,
        key: data("/users/0/user/client-key-data")?.try_into().ok()?,
    };
    let is_current = *file.pointer("/clusters/0/cluster/server")? == target.endpoint.url()
        && data("/clusters/0/cluster/certificate-authority-data")? == target.guest.ca();
    is_current.then_some(pair)
}

fn render(name: &str, target: &Target, pair: &Pair) -> String {
    let file = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": {
            "server": target.endpoint.url(),
            "certificate-authority-data": BASE64_STANDARD.encode(target.guest.ca()),
        }}],
        "users": [{"name": name, "user": {
            "client-certificate-data": BASE64_STANDARD.encode(&pair.certificate),
            "client-key-data": BASE64_STANDARD.encode(&pair.key),
        }}],
    });
    format!("{file:#}\n")
}
