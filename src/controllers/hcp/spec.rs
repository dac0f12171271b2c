//! `SpecValid`: the admission rules again, for Clusters that were stored without them.

use super::listed;
use crate::controllers::Context;
use crate::controllers::status::{Failure, Note};
use crate::controllers::stored::StoredCluster;

pub fn check(_context: &Context, cluster: &StoredCluster) -> Result<Note, Failure> {
    let unreadable: Vec<_> =
        cluster.unreadable.iter().filter(|path| !path.starts_with("status.")).collect();
    if !unreadable.is_empty() {
        let message = format!(
            "wrong type in {}; k3k-gate leaves this Cluster alone until that is corrected",
            listed(unreadable)
        );
        return Err(Failure::problem("Unreadable", message));
    }
    Ok(Note::new("Valid", "every field can be read"))
}
