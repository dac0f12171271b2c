//! The proxy's two NetBird keys: the tenant's own, or a setup key from NetBird's operator.

use k8s_openapi::api::core::v1::Secret;
use kube::{CustomResource, Resource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::kind::{PrivateAccess, SecretKeyRef};
use crate::controllers::Context;
use crate::controllers::apply::{NAME_TAKEN, apply, delete, get_ours, is_ours, owned_by};
use crate::controllers::status::Failure;

const SECRET_NOT_FOUND: &str = "SecretNotFound";
const KEY_UNUSABLE: &str = "KeyUnusable";
const OPERATOR_MISSING: &str = "NetBirdNotInstalled";
const SETUP_KEY_PENDING: &str = "SetupKeyPending";

/// The part of NetBird's kind that we use.
#[derive(Clone, CustomResource, Debug, Deserialize, Serialize)]
#[kube(group = "netbird.io", version = "v1alpha1", kind = "SetupKey", namespaced)]
#[kube(status = "SetupKeyStatus", schema = "disabled")]
#[serde(rename_all = "camelCase")]
struct SetupKeySpec {
    name: String,
    ephemeral: bool,
    allow_extra_dns_labels: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct SetupKeyStatus {
    #[serde(default, rename = "setupKeyID")]
    id: String,
}

/// It has no `Debug`, to keep the value out of logs.
pub struct Key {
    pub source: SecretKeyRef,
    pub value: Vec<u8>,
}

pub struct Keys {
    pub api: Key,
    pub setup: Key,
}

pub async fn ensure(context: &Context, access: &PrivateAccess) -> Result<Keys, Failure> {
    let namespace = access.namespace().unwrap_or_default();
    let api = read(context, &namespace, &access.spec.api_key_secret_ref).await?;
    let setup = match &access.spec.setup_key_secret_ref {
        Some(source) => read(context, &namespace, source).await?,
        None => order_setup_key(context, &namespace, access).await?,
    };
    Ok(Keys { api, setup })
}

/// Deletes the SetupKey that we made, once the tenant's own key has taken its place.
pub async fn withdraw_unused(context: &Context, access: &PrivateAccess) -> kube::Result<()> {
    if access.spec.setup_key_secret_ref.is_none() {
        return Ok(());
    }
    let api = context.api::<SetupKey>(&access.namespace().unwrap_or_default());
    match api.get_opt(&access.object_name()).await? {
        Some(live) if is_ours(&live, access) && live.metadata.deletion_timestamp.is_none() => {
            delete(&api, &live).await
        }
        _ => Ok(()),
    }
}

async fn read(context: &Context, namespace: &str, source: &SecretKeyRef) -> Result<Key, Failure> {
    let SecretKeyRef { name, key } = source;
    let secret = context.api::<Secret>(namespace).get_opt(name).await?.ok_or_else(|| {
        Failure::problem(SECRET_NOT_FOUND, format!("there is no Secret {name} in this namespace"))
    })?;
    let problem = match secret.data.and_then(|mut data| data.remove(key)).map(|bytes| bytes.0) {
        None => format!("Secret {name} has no key {key}"),
        Some(value) if value.is_empty() => format!("key {key} of Secret {name} is empty"),
        Some(value) if !value.iter().all(u8::is_ascii_graphic) => format!(
            "key {key} of Secret {name} has a space or a control character; look for a final newline"
        ),
        Some(value) => return Ok(Key { source: source.clone(), value }),
    };
    Err(Failure::problem(KEY_UNUSABLE, problem))
}

/// NetBird's operator sets the SetupKey's ID first, and writes its Secret second.
async fn order_setup_key(
    context: &Context,
    namespace: &str,
    access: &PrivateAccess,
) -> Result<Key, Failure> {
    let (api, name) = (context.api::<SetupKey>(namespace), access.object_name());
    let source = SecretKeyRef { name: format!("setup-key-{name}"), key: "setup-key".into() };
    let live = get_ours(&api, &name, access).await?;
    if live.is_none() {
        require_free(context, namespace, &source.name, &name).await?;
    }
    let stored = apply(&api, live, &setup_key(access)).await.map_err(|error| match error {
        kube::Error::Api(status) if status.code == 404 => Failure::problem(
            OPERATOR_MISSING,
            "the host has no SetupKey kind; install NetBird's operator, or set spec.setupKeySecretRef",
        ),
        error => error.into(),
    })?;
    let waiting = |what| {
        Failure::problem(SETUP_KEY_PENDING, format!("waiting for NetBird's operator to {what}"))
    };
    if stored.status.is_none_or(|status| status.id.is_empty()) {
        return Err(waiting(format!("give SetupKey {name} an ID")));
    }
    match read(context, namespace, &source).await {
        Err(failure) if failure.is(SECRET_NOT_FOUND) => {
            Err(waiting(format!("write Secret {}", source.name)))
        }
        outcome => outcome,
    }
}

/// NetBird's operator would write over whatever Secret has the name that it derives.
async fn require_free(
    context: &Context,
    namespace: &str,
    secret: &str,
    setup_key: &str,
) -> Result<(), Failure> {
    let is_left_over = |secret: &Secret| {
        let mut owners = secret.owner_references().iter();
        owners.any(|owner| owner.kind == SetupKey::kind(&()) && owner.name == setup_key)
    };
    match context.api::<Secret>(namespace).get_opt(secret).await? {
        Some(live) if !is_left_over(&live) => Err(Failure::problem(
            NAME_TAKEN,
            format!(
                "secrets/{secret} exists, and NetBird's operator would overwrite it; rename or delete it"
            ),
        )),
        _ => Ok(()),
    }
}

fn setup_key(access: &PrivateAccess) -> SetupKey {
    let spec = SetupKeySpec {
        name: format!("{}-{}", crate::NAME, access.mesh_name()),
        ephemeral: true,
        allow_extra_dns_labels: true,
    };
    SetupKey { metadata: owned_by(access, &access.object_name()), spec, status: None }
}
