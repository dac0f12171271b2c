//! Server-side apply that writes nothing at rest, and never touches what is someone else's.

use std::fmt::Debug;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::status::Failure;
use crate::NAME;

pub const NAME_TAKEN: &str = "NameTaken";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// A kind that can be read and written.
pub trait Object: Resource + Clone + Debug + DeserializeOwned + Serialize {}
impl<K: Resource + Clone + Debug + DeserializeOwned + Serialize> Object for K {}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(NAME.into()), dry_run: false }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(NAME.into()), ..PatchParams::default() }
}

/// The metadata of an object that is ours, lives beside `owner`, and is deleted with it.
pub fn owned_by<K: Resource<DynamicType = ()>>(owner: &K, name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.into()),
        namespace: owner.namespace(),
        labels: Some([(MANAGED_BY.into(), NAME.into())].into()),
        owner_references: Some(owner.controller_owner_ref(&()).into_iter().collect()),
        ..ObjectMeta::default()
    }
}

/// An opaque Secret.
pub fn secret<'a>(
    metadata: ObjectMeta,
    data: impl IntoIterator<Item = (&'a str, String)>,
) -> Secret {
    let data = data.into_iter().map(|(key, value)| (key.into(), ByteString(value.into())));
    Secret { metadata, data: Some(data.collect()), ..Secret::default() }
}

pub fn secret_text<'a>(secret: &'a Secret, key: &str) -> Option<&'a str> {
    str::from_utf8(&secret.data.as_ref()?.get(key)?.0).ok()
}

/// Whether we made `object` for `owner`, or for an earlier owner of that name, as after a restore.
pub fn is_ours<K: Resource<DynamicType = ()>>(object: &impl Resource, owner: &K) -> bool {
    let has_our_label = object.labels().get(MANAGED_BY).is_some_and(|manager| manager == NAME);
    has_our_label
        && object.owner_references().iter().any(|reference| {
            reference.controller == Some(true)
                && (&*reference.api_version, &*reference.kind)
                    == (&*K::api_version(&()), &*K::kind(&()))
                && reference.name == owner.name_any()
        })
}

/// The object of that name if there is one. Fails if it is not ours.
pub async fn get_ours<K: Object>(
    api: &Api<K>,
    name: &str,
    owner: &impl Resource<DynamicType = ()>,
) -> Result<Option<K>, Failure> {
    match api.get_opt(name).await? {
        Some(object) if !is_ours(&object, owner) => {
            let plural = api.resource_url().rsplit('/').next().unwrap_or_default();
            let message =
                format!("{plural}/{name} exists and is not k3k-gate's; rename or delete it");
            Err(Failure::problem(NAME_TAKEN, message))
        }
        object => Ok(object),
    }
}

/// Makes the object that `wanted` names equal to it, unless that object is not ours.
pub async fn apply_ours<K: Object>(
    api: &Api<K>,
    wanted: &K,
    owner: &impl Resource<DynamicType = ()>,
) -> Result<K, Failure> {
    let live = get_ours(api, &wanted.name_any(), owner).await?;
    Ok(apply(api, live, wanted).await?)
}

/// Applies `wanted` over `live`, as it was just read. Conflicts if the object has changed since.
pub async fn apply<K: Object>(api: &Api<K>, live: Option<K>, wanted: &K) -> kube::Result<K> {
    let mut patch = wanted.clone();
    let params = match live {
        Some(live) if is_applied(&live, wanted) => return Ok(live),
        Some(live) => {
            patch.meta_mut().resource_version = live.resource_version();
            patch.meta_mut().uid = live.uid();
            PatchParams::apply(NAME).force()
        }
        // Without force, an object that someone has made in the meantime keeps its values.
        None => PatchParams::apply(NAME),
    };
    api.patch(&wanted.name_any(), &params, &Patch::Apply(patch)).await
}

/// Deletes `live`, and not another object that has taken its name since.
pub async fn delete<K: Object>(api: &Api<K>, live: &K) -> kube::Result<()> {
    let same = Preconditions { uid: live.uid(), resource_version: None };
    api.delete_opt(&live.name_any(), &DeleteParams::default().preconditions(same)).await.map(drop)
}

/// Whether applying `wanted` would change nothing: `live` has all of it, and nothing more of ours.
pub fn is_applied<K: Object>(live: &K, wanted: &K) -> bool {
    let wanted = json!(wanted);
    let ours = live.managed_fields().iter().filter(|entry| {
        entry.manager.as_deref() == Some(NAME) && entry.operation.as_deref() == Some("Apply")
    });
    let mut field_sets = ours.filter_map(|entry| entry.fields_v1.as_ref());
    contains(&json!(live), &wanted) && field_sets.all(|fields| sets_all(&wanted, &fields.0))
}

/// The API server adds defaults, and drops what is empty.
fn contains(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(fields)) => fields
            .iter()
            .all(|(key, wanted)| contains(live.get(key).unwrap_or(&Value::Null), wanted)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(a, b)| contains(a, b))
        }
        (Value::Null, Value::Array(wanted)) => wanted.is_empty(),
        _ => live == wanted,
    }
}

/// Whether `wanted` still sets every field in `fields`, a set from `managedFields`.
fn sets_all(wanted: &Value, fields: &Value) -> bool {
    fields.as_object().into_iter().flatten().all(|(path, fields)| match path.split_once(':') {
        Some(("f", name)) => wanted.get(name).is_some_and(|wanted| sets_all(wanted, fields)),
        Some(("k", key)) => {
            let key: Map<String, Value> = serde_json::from_str(key).unwrap_or_default();
            // A part of the key that we leave out, such as a port's protocol, was defaulted.
            let has_key = |item: &&Value| {
                key.iter().all(|(name, value)| item.get(name).is_none_or(|ours| ours == value))
            };
            wanted
                .as_array()
                .into_iter()
                .flatten()
                .filter(has_key)
                .any(|item| sets_all(item, fields))
        }
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Service;

    use super::*;

    #[test]
    fn sees_changes_and_removals_but_not_defaults() {
        let live: Service = serde_json::from_value(json!({
            "metadata": {"managedFields": [{"manager": NAME, "operation": "Apply", "fieldsV1": {"f:spec": {
                "f:type": {},
                "f:ports": {r#"k:{"port":443,"protocol":"TCP"}"#: {".": {}, "f:port": {}, "f:name": {}}},
            }}}]},
            "spec": {"type": "NodePort", "clusterIP": "10.43.0.9", "ports": [{"port": 443, "protocol": "TCP", "name": "a"}]},
        }))
        .unwrap();
        for (spec, expected) in [
            ("{type: NodePort, ports: [{port: 443, name: a}], selector: {}}", true),
            ("{type: NodePort, ports: [{port: 443, name: b}]}", false),
            ("{type: NodePort, ports: [{port: 443}]}", false),
            ("{ports: [{port: 443, name: a}]}", false),
        ] {
            let wanted = serde_saphyr::from_str(&format!("spec: {spec}")).unwrap();
            assert_eq!(is_applied(&live, &wanted), expected, "{spec}");
        }
    }
}
