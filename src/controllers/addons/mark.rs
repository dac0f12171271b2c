//! The annotations by which an object in the guest says whose it is.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::kind::GuestAddon;
use crate::NAME;

const ADDON: &str = "k3k-gate.io/addon";
/// A CNI stays protected even if one edit drops both `provides` and the manifests.
const PROVIDES: &str = "k3k-gate.io/provides";

pub fn put(manifest: &mut Value, addon: &GuestAddon) {
    let marks = json!({ADDON: addon.name_any(), PROVIDES: addon.spec.provides});
    json_patch::merge(manifest, &json!({"metadata": {"annotations": marks}}));
}

/// The name of the add-on that applied the object.
///
/// The annotation alone is no proof: a Deployment hands its annotations down to its ReplicaSets.
pub fn holder(live: &ObjectMeta) -> Option<&str> {
    our_fields(live).and(annotation(live, ADDON))
}

pub fn is_cni(live: &ObjectMeta) -> bool {
    annotation(live, PROVIDES) == Some("cni")
}

/// The fields that we applied. Whoever changes or removes one takes it out of this set.
pub fn our_fields(live: &ObjectMeta) -> Option<&ManagedFieldsEntry> {
    live.managed_fields.iter().flatten().find(|entry| {
        entry.manager.as_deref() == Some(NAME) && entry.operation.as_deref() == Some("Apply")
    })
}

fn annotation<'a>(live: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    Some(live.annotations.as_ref()?.get(key)?)
}
