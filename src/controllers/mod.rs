//! The reconciler: one leader runs the hcp controller and the optional ones.

use std::sync::Arc;

use prometheus_client::registry::Registry;

use crate::admin::Milestone;
use crate::host::Snapshot;
use crate::lifecycle::Lifecycle;
use crate::settings::Settings;

pub struct Setup {
    pub client: kube::Client,
    pub settings: Arc<Settings>,
    pub host: Snapshot,
    pub host_synced: Milestone,
    /// Where the Lease lives.
    pub namespace: String,
    pub lifecycle: Lifecycle,
}

/// Registers the metrics. The future ends once the process is shutting down and the Lease is released.
pub fn run(
    setup: Setup,
    _metrics: &mut Registry,
) -> impl Future<Output = anyhow::Result<()>> + Send + use<> {
    async move {
        setup.lifecycle.draining.cancelled().await;
        Ok(())
    }
}
