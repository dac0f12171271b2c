//! Applies an add-on's objects to the guest, and makes no write where nothing has changed.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use kube::api::{DynamicObject, ObjectMeta, Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::bundle::{BUNDLE_INVALID, Object};
use super::discovery::Discovery;
use super::kind::{GuestAddon, ObjectId};
use super::mark;
use super::refusal::{self, GUEST_REFUSED};
use super::rollout::SecretVersions;
use crate::NAME;
use crate::controllers::apply::is_applied;
use crate::controllers::status::{Failure, GUEST_REASONS};
use crate::guest::Guest;
use crate::text::{plain, quoted, sha256_hex};

const KIND_UNKNOWN: &str = "KindUnknown";
const OBJECT_TAKEN: &str = "ObjectTaken";
/// How long after we write a CRD its kind may take to be served.
const CRD_PATIENCE: Duration = Duration::from_secs(10);
/// Each may take the whole deadline of a call.
const MAX_UNANSWERED: usize = 5;
const CRD_POLL: Duration = Duration::from_millis(200);

/// A digest for each object, of its manifest and of the fields that applying it gave us.
///
/// While both stand, another apply would change nothing. Comparing values could not tell that,
/// since the API server defaults and respells them. Losing these costs one empty apply each.
pub type Receipts = HashSet<String>;

pub struct Installer<'a> {
    addon: &'a GuestAddon,
    /// The cluster's other add-ons.
    siblings: &'a [Arc<GuestAddon>],
    discovery: &'a mut Discovery,
    receipts: &'a mut Receipts,
    confirmed: Receipts,
    secrets: SecretVersions,
    uids: HashSet<String>,
    new_kinds_due: Option<Instant>,
}

impl<'a> Installer<'a> {
    pub fn new(
        addon: &'a GuestAddon,
        siblings: &'a [Arc<GuestAddon>],
        discovery: &'a mut Discovery,
        receipts: &'a mut Receipts,
    ) -> Self {
        Self {
            addon,
            siblings,
            discovery,
            receipts,
            confirmed: Receipts::new(),
            secrets: SecretVersions::default(),
            uids: HashSet::new(),
            new_kinds_due: None,
        }
    }

    /// Returns the uids of the objects. One that fails does not hold up the others: one of them
    /// may be the operator that brings its CRD.
    pub async fn install(
        mut self,
        guest: &Guest,
        objects: &[Object],
    ) -> Result<HashSet<String>, Failure> {
        let (mut failures, mut unanswered) = (Vec::new(), 0);
        for object in objects {
            match Box::pin(self.apply(object)).await {
                Err(down) if GUEST_REASONS.iter().any(|reason| down.is(reason)) => {
                    // A hanging admission webhook in the guest holds up only the objects that it matches.
                    unanswered += 1;
                    if unanswered > MAX_UNANSWERED || guest.check_ready().await.is_err() {
                        return Err(down);
                    }
                    failures.push(Failure::problem(
                        GUEST_REFUSED,
                        format!("{} is not applied: {down}", object.id),
                    ));
                }
                outcome => failures.extend(outcome.err()),
            }
        }
        *self.receipts = self.confirmed;
        let count = failures.len();
        match failures.into_iter().next() {
            None => Ok(self.uids),
            Some(Failure::Problem(first)) if count > 1 => {
                let message = format!("{count} objects are not applied; {}", first.message);
                Err(Failure::problem(first.reason, message))
            }
            Some(only) => Err(only),
        }
    }

    async fn apply(&mut self, object: &Object) -> Result<(), Failure> {
        let id = &object.id;
        let refused = |error| refusal::of(error, "apply", id, object.is_confidential());
        let api = self.api(id).await.map_err(refused)?.ok_or_else(|| {
            let kind = format!("{} {}", plain(&id.api_version), plain(&id.kind));
            let message = format!("the guest does not serve {kind}, for {id}; add its CRD");
            Failure::problem(KIND_UNKNOWN, message)
        })?;
        let mut manifest = object.manifest.clone();
        mark::put(&mut manifest, self.addon);
        self.secrets.stamp(id, &mut manifest);

        let live = api.get_metadata_opt(&id.name).await.map_err(refused)?;
        if let Some(live) = live.map(|live| live.metadata) {
            if live.uid.as_ref().is_some_and(|uid| self.uids.contains(uid)) {
                return Err(Failure::problem(BUNDLE_INVALID, format!("{id} is given twice")));
            }
            self.note(id, &live);
            if live.deletion_timestamp.is_some() {
                let message =
                    format!("{id} is being deleted in the guest; it is applied once gone");
                return Err(Failure::problem(GUEST_REFUSED, message));
            }
            if let Some(holder) = self.other_holder(id, &live) {
                let live = api.get(&id.name).await.map_err(refused)?;
                return share(object, live, &holder);
            }
            let receipt = receipt(&manifest, &live);
            if self.receipts.contains(&receipt) {
                self.confirmed.insert(receipt);
                return Ok(());
            }
        }
        let params = PatchParams::apply(NAME).force().validation_strict();
        let applied = api.patch_metadata(&id.name, &params, &Patch::Apply(&manifest)).await;
        let applied = applied.map_err(refused)?.metadata;
        self.note(id, &applied);
        self.confirmed.insert(receipt(&manifest, &applied));
        if id.is_crd() {
            self.new_kinds_due = Some(Instant::now() + CRD_PATIENCE);
        }
        Ok(())
    }

    async fn api(&mut self, id: &ObjectId) -> kube::Result<Option<Api<DynamicObject>>> {
        loop {
            let api = self.discovery.api(id).await?;
            if api.is_some() || self.new_kinds_due.is_none_or(|due| due < Instant::now()) {
                return Ok(api);
            }
            sleep(CRD_POLL).await;
            self.discovery.forget(id);
        }
    }

    fn note(&mut self, id: &ObjectId, live: &ObjectMeta) {
        self.uids.extend(live.uid.clone());
        self.secrets.record(id, live.resource_version.as_deref());
    }

    /// Another add-on that applied the object, and still has it in its bundle.
    fn other_holder(&self, id: &ObjectId, live: &ObjectMeta) -> Option<String> {
        let name = mark::holder(live)?;
        let holder = self.siblings.iter().find(|sibling| sibling.name_any() == name)?;
        holder
            .holdings()
            .any(|held| held.kind == id.kind && held.name == id.name)
            .then(|| name.into())
    }
}

/// Two add-ons may hold one object, often a Namespace, as long as the second needs no change.
fn share(object: &Object, mut live: DynamicObject, holder: &str) -> Result<(), Failure> {
    live.metadata.managed_fields = None;
    if DynamicObject::deserialize(&object.manifest).is_ok_and(|wanted| is_applied(&live, &wanted)) {
        return Ok(());
    }
    let (id, holder) = (&object.id, quoted(holder));
    let message =
        format!("GuestAddon {holder} applies {id} differently; remove it from one of them");
    Err(Failure::problem(OBJECT_TAKEN, message))
}

/// It never leaves this process's memory.
fn receipt(manifest: &Value, live: &ObjectMeta) -> String {
    sha256_hex(json!([manifest, live.uid, mark::our_fields(live)]).to_string().as_bytes())
}
