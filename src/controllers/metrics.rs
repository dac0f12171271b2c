//! The reconciler's metrics. No label holds anything that a tenant chooses.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

type Labels = [(&'static str, &'static str); 2];

#[derive(Clone, Default)]
pub struct Metrics {
    pub reconciles: Family<Labels, Counter>,
    pub repairs: Counter,
    pub clusters: Family<Labels, Gauge>,
    pub leader: Gauge,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        let Self { reconciles, repairs, clusters, leader } = metrics.clone();
        registry.register("reconciles", "Passes, by controller and result", reconciles);
        registry.register("repairs", "Times that a guest's endpoints were put back", repairs);
        registry.register("clusters", "Clusters, by condition and its status", clusters);
        registry.register("leader", "Whether this replica runs the controllers", leader);
        metrics
    }

    /// Only the leader counts Clusters, so that a sum over the replicas is right.
    pub fn step_down(&self) {
        self.leader.set(0);
        self.clusters.clear();
    }
}
