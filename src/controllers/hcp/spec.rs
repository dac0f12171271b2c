//! `SpecValid`: the admission rules again, for Clusters that were stored without them.

use super::listed;
use crate::admission::{Finding, audit};
use crate::controllers::Context;
use crate::controllers::status::{Failure, Note};
use crate::controllers::stored::StoredCluster;

pub fn check(context: &Context, cluster: &StoredCluster) -> Result<Note, Failure> {
    let unreadable: Vec<_> =
        cluster.unreadable.iter().filter(|path| !path.starts_with("status.")).collect();
    if !unreadable.is_empty() {
        let message = format!(
            "wrong type in {}; k3k-gate leaves this Cluster alone until that is corrected",
            listed(unreadable)
        );
        return Err(Failure::problem("Unreadable", message));
    }
    let findings = audit(cluster, &context.host.read(), &context.settings);
    // A finding's message repeats the value, which may be a password in a flag.
    let name = |finding: &Finding| format!("{} [{}]", finding.field, finding.rule.id());
    let denials: Vec<_> = findings.iter().filter(|finding| finding.is_denial()).map(name).collect();
    if denials.is_empty() {
        return Ok(Note::new("Valid", "no rule refuses it"));
    }
    let message = format!("{}; k3k-gate audit gives the fixes", listed(denials));
    Err(Failure::problem("Invalid", message))
}
