//! What the webhook asks of whoever writes one of these kinds.

use kube::{Api, Client, ResourceExt};

use super::kinds::{HostedControlPlane, WorkerPool};
use crate::admission::Findings;
use crate::controllers::guard::{Claim, Guarded, report_missing};
use crate::controllers::stored::StoredCluster;

const CLUSTER_NAME: &str = "spec.clusterName";
const CONTROL_PLANE_NAME: &str = "spec.controlPlaneName";

impl Guarded for HostedControlPlane {
    fn cluster_reference(&self) -> (&'static str, &str) {
        (CLUSTER_NAME, &self.spec.cluster_name)
    }

    async fn claims(&self, _host: &Client) -> kube::Result<Vec<Claim>> {
        Ok(vec![Claim::kubeconfig(CLUSTER_NAME, &self.spec.cluster_name)])
    }

    async fn judge(&self, _old: Option<&Self>, host: &Client) -> kube::Result<Findings> {
        let namespace = self.namespace().unwrap_or_default();
        let clusters = Api::<StoredCluster>::namespaced(host.clone(), &namespace);
        Ok(match clusters.get_opt(&self.spec.cluster_name).await? {
            Some(_) => Findings::default(),
            None => missing("Cluster", self),
        })
    }
}

impl Guarded for WorkerPool {
    fn cluster_reference(&self) -> (&'static str, &str) {
        (CONTROL_PLANE_NAME, &self.spec.control_plane_name)
    }

    async fn claims(&self, host: &Client) -> kube::Result<Vec<Claim>> {
        let led_to = control_plane(self, host).await?.map(|plane| plane.spec.cluster_name);
        let mut claims = vec![match &led_to {
            Some(cluster) => Claim::kubeconfig(CONTROL_PLANE_NAME, cluster),
            // A control plane that comes later could lead to any cluster.
            None => Claim::secret(CONTROL_PLANE_NAME, ""),
        }];
        let other = self.spec.cluster_name.iter().filter(|name| led_to.as_ref() != Some(name));
        claims.extend(other.map(|cluster| Claim::kubeconfig(CLUSTER_NAME, cluster)));
        Ok(claims)
    }

    async fn judge(&self, _old: Option<&Self>, host: &Client) -> kube::Result<Findings> {
        Ok(match control_plane(self, host).await? {
            Some(_) => Findings::default(),
            None => missing("HostedControlPlane", self),
        })
    }
}

/// Read live: a cache could still show an earlier one of that name.
pub async fn control_plane(
    pool: &WorkerPool,
    host: &Client,
) -> kube::Result<Option<HostedControlPlane>> {
    let planes = Api::namespaced(host.clone(), &pool.namespace().unwrap_or_default());
    planes.get_opt(&pool.spec.control_plane_name).await
}

fn missing(kind: &str, referrer: &impl Guarded) -> Findings {
    let mut found = Findings::default();
    report_missing(kind, referrer, &mut found);
    found
}
