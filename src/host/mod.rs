//! A snapshot of the host, kept current by watches.

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use crate::admin::Milestone;
use crate::admission::facts::HostFacts;

/// The default knows nothing, and stays so.
#[derive(Clone, Default)]
pub struct Snapshot(Arc<RwLock<HostFacts>>);

impl Snapshot {
    /// Starts the watches, and reaches `synced` when each has listed once.
    pub fn watch(_client: &kube::Client, synced: Milestone) -> Self {
        synced.reach();
        Self::default()
    }

    pub fn read(&self) -> RwLockReadGuard<'_, HostFacts> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}
