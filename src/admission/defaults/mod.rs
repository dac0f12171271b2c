//! Fills in absent fields, and keeps the record of which values are ours.

mod declared;
mod expose;
mod fields;

pub use declared::Declared;
use serde_json::Value;

use super::Findings;
use super::facts::HostFacts;
use super::mutation::Draft;
use crate::k3k::Cluster;
use crate::k3k::annotations::Defaulted;
use crate::settings::Defaults;

struct Defaulter<'a> {
    draft: &'a mut Draft,
    declared: Declared<'a>,
    host: &'a HostFacts,
    settings: &'a Defaults,
    /// What we had filled in before. A value here may since have been edited or removed.
    earlier: Defaulted,
    /// The stored part of `earlier`: the only values that we would write again.
    restorable: Defaulted,
    /// What is ours now.
    ours: Defaulted,
}

/// Returns the record to store with the Cluster.
pub fn apply(
    draft: &mut Draft,
    old: Option<&Cluster>,
    declared: Declared<'_>,
    host: &HostFacts,
    settings: &Defaults,
    found: &mut Findings,
) -> Defaulted {
    // The old record survives `kubectl replace`. The new one may add to it, as when the reconciler
    // fills in a load balancer's address, or when a Cluster is restored from a backup.
    let restorable = old.map(Defaulted::of).unwrap_or_default();
    let mut earlier = restorable.clone();
    earlier.0.append(&mut Defaulted::of(&draft.cluster).0);
    let mut defaulter = Defaulter {
        draft,
        declared,
        host,
        settings,
        earlier,
        restorable,
        ours: Defaulted::default(),
    };

    let is_new_exposure = match old {
        None => {
            defaulter.mode();
            defaulter.open_hcp(found);
            true
        }
        Some(old) => defaulter.follow_update(old),
    };
    defaulter.keep_exposure();
    defaulter.sans(is_new_exposure, old);
    defaulter.ingress(is_new_exposure);
    defaulter.token_namespace(old);
    defaulter.draft.reread();
    defaulter.ours
}

impl Defaulter<'_> {
    fn fill(&mut self, path: &[&str], value: impl Into<Value>) {
        let value = value.into();
        self.draft.set(path, value.clone());
        self.ours.0.insert(record_key(path), value);
    }

    fn earlier(&self, path: &[&str]) -> Option<&Value> {
        self.earlier.0.get(&record_key(path))
    }

    /// Whether the field still holds what we gave it.
    fn is_untouched(&self, path: &[&str]) -> bool {
        self.earlier(path).is_some_and(|value| self.draft.get(path) == Some(value))
    }

    /// Removes a default that no longer fits, unless the user has since asked for the same value.
    fn withdraw(&mut self, path: &[&str]) {
        if self.is_untouched(path) {
            if !self.declared.names(path) {
                self.draft.remove(path);
            }
            self.earlier.0.remove(&record_key(path));
        }
    }

    /// Keeps the claim on a field that is untouched.
    fn keep(&mut self, path: &[&str]) {
        if self.is_untouched(path) {
            self.claim(path);
        }
    }

    fn claim(&mut self, path: &[&str]) {
        if let Some(value) = self.earlier(path) {
            self.ours.0.insert(record_key(path), value.clone());
        }
    }

    /// Puts back a default that is wholly absent, as after `kubectl replace`.
    fn restore(&mut self, path: &[&str]) {
        if let Some(value) = self.restorable.0.get(&record_key(path))
            && self.draft.get(path).is_none()
        {
            self.fill(path, value.clone());
        }
    }
}

fn record_key(path: &[&str]) -> String {
    format!("spec.{}", path.join("."))
}
