//! The verdict on a Cluster: `(new, old, host facts, settings) -> findings`.
//!
//! The webhook, `check`, `audit` and the reconciler all call the functions here.

mod catalog;
mod defaults;
pub mod facts;
mod finding;
mod mutation;
pub mod offline;
mod repairs;
mod rules;
mod schema;
#[cfg(test)]
mod tests;

pub use catalog::{Needs, Rule};
use facts::HostFacts;
pub use finding::{Finding, Findings, Severity};
pub use mutation::mutate;
pub use rules::secrets::new_foreign_secrets;
use rules::{CHANGE_RULES, OBJECT_RULES, Subject, Update};

use crate::k3k::{Cluster, annotations};
use crate::settings::Settings;

/// A request to store a Cluster. The fields are named so that they cannot be swapped.
#[derive(Clone, Copy)]
pub struct Change<'a> {
    pub new: &'a Cluster,
    /// `None` on CREATE.
    pub old: Option<&'a Cluster>,
}

/// Judges a change. An update is refused only for what it introduces.
pub fn validate(change: Change<'_>, host: &HostFacts, settings: &Settings) -> Vec<Finding> {
    let Some(old) = change.old else {
        return judge(&Subject::new(change.new, host)).enforced(settings);
    };
    // k3k's own writes of its finalizer and label end here.
    if asks_the_same(change.new, old) {
        return Vec::new();
    }
    let before = Subject::new(old, host);
    let update = Update { new: before.updated_to(change.new), old: before };

    let mut found = judge(&update.new);
    if !found.is_empty() {
        found.excuse(&judge(&update.old).identities());
    }
    for rule in CHANGE_RULES {
        rule(&update, &mut found);
    }
    found.enforced(settings)
}

/// Judges a stored Cluster as if it were new, and as if `enforcement` were `deny`.
pub fn audit(cluster: &Cluster, host: &HostFacts, settings: &Settings) -> Vec<Finding> {
    judge(&Subject::new(cluster, host)).graded(settings)
}

fn judge(subject: &Subject<'_>) -> Findings {
    let mut found = Findings::default();
    for rule in OBJECT_RULES {
        rule(subject, &mut found);
    }
    found
}

fn asks_the_same(a: &Cluster, b: &Cluster) -> bool {
    let port = annotations::PER_SERVER_PORT;
    a.spec == b.spec && a.annotation(port) == b.annotation(port)
}
