//! Deletes from the guest what an add-on has applied and no longer holds.
//!
//! The inventory only says where to look, since no guard sees a write to a status. The object in
//! the guest says whether it is ours.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta, Preconditions};

use super::bundle::{Object, check_id};
use super::discovery::Discovery;
use super::kind::{Entry, GuestAddon, ObjectId, Protected};
use super::{mark, refusal};
use crate::controllers::status::{Failure, GUEST_REASONS};

/// The entries for `objects`, and those of `inventory` that are not among them.
pub fn split(objects: &[Object], inventory: &[Entry]) -> (Vec<Entry>, Vec<Entry>) {
    let current: HashSet<_> = objects.iter().map(|object| object.id.identity()).collect();
    let left = inventory.iter().filter(|entry| !current.contains(&entry.id.identity()));
    let entries = objects.iter().map(|object| Entry { id: object.id.clone(), kept: false });
    (entries.collect(), left.cloned().collect())
}

/// Returns the entries that are kept. `current` has the uids of the objects in the bundle, which
/// an entry may name in another way.
pub async fn prune(
    addon: &GuestAddon,
    siblings: &[Arc<GuestAddon>],
    discovery: &mut Discovery,
    mut left: Vec<Entry>,
    current: &HashSet<String>,
) -> Result<Vec<Entry>, Failure> {
    // Another add-on takes these over on its next pass.
    let staying = siblings.iter().filter(|other| other.metadata.deletion_timestamp.is_none());
    let shared: HashSet<_> =
        staying.flat_map(|other| other.holdings().map(ObjectId::identity)).collect();
    left.retain(|entry| check_id(&entry.id).is_ok() && !shared.contains(&entry.id.identity()));
    left.sort_by_key(|entry| Reverse(entry.id.rank()));
    let (mut kept, mut first_failure) = (Vec::new(), None);
    for Entry { id, .. } in left {
        match Box::pin(prune_one(addon, discovery, &id, current)).await {
            Ok(Fate::Kept) => kept.push(Entry { id, kept: true }),
            Ok(Fate::Forgotten) => {}
            Err(error) => {
                let failure = refusal::of(error, "delete", &id, true);
                if GUEST_REASONS.iter().any(|reason| failure.is(reason)) {
                    return Err(failure);
                }
                first_failure.get_or_insert(failure);
            }
        }
    }
    first_failure.map_or(Ok(kept), Err)
}

enum Fate {
    Kept,
    /// It is gone, or not ours to delete.
    Forgotten,
}

async fn prune_one(
    addon: &GuestAddon,
    discovery: &mut Discovery,
    id: &ObjectId,
    current: &HashSet<String>,
) -> kube::Result<Fate> {
    let Some(api) = discovery.api_in_any_version(id).await? else { return Ok(Fate::Forgotten) };
    let live = api.get_metadata_opt(&id.name).await?.map(|live| live.metadata).filter(|live| {
        mark::holder(live) == Some(&addon.name_any())
            && live.uid.as_ref().is_some_and(|uid| !current.contains(uid))
    });
    let Some(live) = live else { return Ok(Fate::Forgotten) };
    if is_protected(addon, id, &live) {
        return Ok(Fate::Kept);
    }
    // Some kinds, such as Job, would leave their pods behind by default.
    let same = Preconditions { uid: live.uid, resource_version: None };
    api.delete_opt(&id.name, &DeleteParams::background().preconditions(same)).await?;
    tracing::info!(object = %id, "pruned from the guest");
    Ok(Fate::Forgotten)
}

/// Deleting a CRD or a Namespace deletes objects that we never applied.
fn is_protected(addon: &GuestAddon, id: &ObjectId, live: &ObjectMeta) -> bool {
    let classes = [
        (Protected::Cni, addon.is_cni() || mark::is_cni(live)),
        (Protected::Crds, id.is_crd()),
        (Protected::Namespaces, id.is_core("Namespace")),
    ];
    classes.iter().any(|(class, is_in)| *is_in && !addon.spec.also_prune.contains(class))
}
