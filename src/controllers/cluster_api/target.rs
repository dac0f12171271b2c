//! Follows a HostedControlPlane to its two Clusters: Cluster API's and k3k's.

use std::sync::Arc;

use kube::{Resource, ResourceExt};

use super::contract::{CapiCluster, Reference};
use super::kinds::HostedControlPlane;
use crate::controllers::Context;
use crate::controllers::endpoint::Endpoint;
use crate::controllers::hcp::{MISSING_SAN, REGISTRATION_READY};
use crate::controllers::optional::cluster_of;
use crate::controllers::status::Failure;
use crate::guest::Guest;
use crate::k3k::Cluster;
use crate::k3s::K3sVersion;
use crate::text::quoted;

/// The Cluster that the spec names, if it names the control plane in return.
///
/// Cluster API's own way is the owner reference, but anyone who may create a Cluster can have that
/// set, and would then choose the name of the kubeconfig Secret.
pub async fn capi_cluster(
    context: &Context,
    plane: &HostedControlPlane,
) -> Result<CapiCluster, Failure> {
    let name = plane.capi_cluster_name();
    let clusters = context.api::<CapiCluster>(&plane.namespace().unwrap_or_default());
    let found = clusters.get_opt(name).await?;
    let version = CapiCluster::api_version(&());
    let problem = match found {
        Some(cluster) if cluster.spec.control_plane_ref == Reference::to(plane) => {
            return Ok(cluster);
        }
        Some(_) => "has another controlPlaneRef",
        None => match context.client.list_api_group_resources(&version).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {
                let message =
                    format!("the host does not serve {version}; install Cluster API 1.11 or later");
                return Err(Failure::problem("ClusterAPINotInstalled", message));
            }
            served => served.map(|_| "does not exist")?,
        },
    };
    let message = format!(
        "the Cluster API Cluster {} {problem}; to serve another one, create the \
         HostedControlPlane again with spec.capiClusterName",
        quoted(name)
    );
    Err(Failure::problem("WaitingForCluster", message))
}

/// A hosted control plane that machines can join now.
pub struct Target {
    pub cluster: Cluster,
    pub endpoint: Endpoint,
    pub guest: Arc<Guest>,
    /// What the servers run, which a kubelet must not be ahead of.
    pub version: K3sVersion,
}

impl Target {
    pub async fn of(context: &Context, plane: &HostedControlPlane) -> Result<Self, Failure> {
        let cluster = cluster_of(context, plane, &plane.spec.cluster_name)?;
        let name = cluster.name();
        if !cluster.is_hcp() {
            let message = format!("Cluster {name} is not in hcp mode, so no machine can join it");
            return Err(Failure::problem("NotHosted", message));
        }
        let endpoint = context.endpoint(&cluster)?;
        let guest = context.guest(&cluster).await?;
        if !guest.certificate_covers(&endpoint.host) {
            let message = format!(
                "the serving certificate lacks {}; {REGISTRATION_READY} of Cluster {name} has the fix",
                endpoint.host
            );
            return Err(Failure::problem(MISSING_SAN, message));
        }
        let reported = guest.client.apiserver_version().await.map_err(Failure::in_guest)?;
        let version = K3sVersion::from_image_tag(&reported.git_version.replace('+', "-"));
        let version = version.or(cluster.version()).ok_or_else(|| {
            let message = format!("set spec.version of Cluster {name} to a K3s image tag");
            Failure::problem("VersionUnknown", message)
        })?;
        Ok(Self { cluster, endpoint, guest, version })
    }

    /// Whether the servers have yet to reach the Cluster's version.
    pub fn is_upgrading(&self) -> bool {
        self.cluster.version().is_some_and(|wanted| self.version < wanted)
    }
}
