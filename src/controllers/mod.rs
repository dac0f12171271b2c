//! The reconciler: one leader runs the hcp controller and the optional ones.
//!
//! A controller is a future that never ends. It reads from a [`Context`], hands its reconcile
//! function to [`queue::run`], and is dropped when leadership is lost.

mod addons;
mod apply;
mod cache;
mod cluster_api;
mod context;
mod dns;
pub mod endpoint;
pub mod guard;
pub mod hcp;
mod lease;
mod metrics;
pub mod optional;
mod private_access;
mod queue;
pub mod status;
pub mod stored;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::join_all;
use prometheus_client::registry::Registry;

use self::context::Context;
use self::lease::Election;
use self::metrics::Metrics;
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
    metrics: &mut Registry,
) -> impl Future<Output = anyhow::Result<()>> + Send + use<> {
    let metrics = Metrics::register(metrics);
    async move {
        let election = Election::new(setup.client.clone(), &setup.namespace)?;
        // The webhook shares this process, so a lost Lease is a reason to wait and not to exit.
        let terms = async {
            loop {
                let term = election.win().await;
                metrics.leader.set(1);
                tokio::select! {
                    biased;
                    () = election.hold(term) => {}
                    () = lead(&setup, &metrics) => {}
                }
                metrics.step_down();
            }
        };
        setup.lifecycle.draining.run_until_cancelled(terms).await;
        metrics.step_down();
        election.resign().await;
        Ok(())
    }
}

async fn lead(setup: &Setup, metrics: &Metrics) {
    setup.host_synced.reached().await;
    let context = Arc::new(Context::synced(setup, metrics.clone()).await);
    let controllers =
        vec![context.forget_deleted_clusters().boxed(), hcp::run(Arc::clone(&context)).boxed()];
    let optional = setup.settings.controllers.iter().map(|one| one.run(Arc::clone(&context)));
    join_all(controllers.into_iter().chain(optional)).await;
}
