//! The HostedControlPlane controller.

use std::sync::Arc;

use kube::ResourceExt;
use serde_json::json;

use super::bootstrap::{self, Writer};
use super::kinds::{ApiEndpoint, ControlPlaneStatus, HostedControlPlane, Initialization, Version};
use super::target::{self, Target};
use super::{contract, kubeconfig};
use crate::controllers::Context;
use crate::controllers::apply::get_ours;
use crate::controllers::optional::{add_finalizer, finalize};
use crate::controllers::queue::Next;
use crate::controllers::status::{Failure, Note, StatusUpdate};

const AVAILABLE: &str = "Available";
const KUBECONFIG_READY: &str = "KubeconfigReady";
const BOOTSTRAP_DATA_READY: &str = "BootstrapDataReady";

pub async fn reconcile(
    context: Arc<Context>,
    plane: Arc<HostedControlPlane>,
) -> anyhow::Result<Next> {
    let (context, plane) = (&*context, &*plane);
    if plane.metadata.deletion_timestamp.is_some() {
        return finalize(context, plane, &plane.spec.cluster_name, |guest| async move {
            kubeconfig::unbind(&guest, plane).await?;
            let secret = bootstrap::secret_name(&plane.name_any());
            Ok(bootstrap::tokens(&guest, plane, &secret).revoke_all().await?)
        })
        .await;
    }
    let stored = plane.status.clone().unwrap_or_default();
    let (mut status, mut next) = (StatusUpdate::default(), Next::default());
    if let Err(failure) = Box::pin(pass(context, plane, &stored, &mut status, &mut next)).await {
        next.retry();
        for condition in [AVAILABLE, KUBECONFIG_READY, BOOTSTRAP_DATA_READY] {
            status.condition(condition, Err(failure.clone()));
        }
    }
    Box::pin(status.write(context, plane, &stored.conditions)).await?;
    Ok(next)
}

async fn pass(
    context: &Context,
    plane: &HostedControlPlane,
    stored: &ControlPlaneStatus,
    status: &mut StatusUpdate,
    next: &mut Next,
) -> Result<(), Failure> {
    let capi_cluster = target::capi_cluster(context, plane).await;
    if contract::is_paused(plane, capi_cluster.as_ref().ok(), &stored.conditions, status) {
        return Ok(());
    }
    let secret = bootstrap::secret_name(&plane.name_any());
    status.field(
        "externalManagedControlPlane",
        &stored.external_managed_control_plane,
        &Some(true),
    );
    status.field("dataSecretName", &stored.data_secret_name, &Some(secret.clone()));
    let capi_cluster = capi_cluster?;
    let target = Target::of(context, plane).await?;
    // Cluster API reads the endpoint when it sees us initialized, so the endpoint goes first.
    let endpoint =
        ApiEndpoint { host: target.endpoint.host.clone(), port: target.endpoint.port.into() };
    if plane.spec.control_plane_endpoint.as_ref() != Some(&endpoint) {
        return super::amend_spec(context, plane, json!({"controlPlaneEndpoint": endpoint})).await;
    }
    add_finalizer(context, plane).await?;
    report_available(&target, stored, status);

    let kubeconfig =
        Box::pin(kubeconfig::ensure(context, plane, &capi_cluster, &target, next)).await;
    let bootstrap_data = Box::pin(async {
        let live = get_ours(&context.api(target.cluster.namespace()), &secret, plane).await?;
        Writer { context, plane, target: &target }.write(plane, &secret, live, next).await?;
        Ok(Note::new("Ready", format!("Secret {secret} joins {}", target.endpoint.url())))
    })
    .await;
    if kubeconfig.is_err() || bootstrap_data.is_err() || target.is_upgrading() {
        next.retry();
    }
    status.condition(KUBECONFIG_READY, kubeconfig);
    status.condition(BOOTSTRAP_DATA_READY, bootstrap_data);
    Ok(())
}

fn report_available(target: &Target, stored: &ControlPlaneStatus, status: &mut StatusUpdate) {
    let version = target.version.release();
    let initialization = Initialization { control_plane_initialized: true };
    status.field("initialization", &stored.initialization, &Some(initialization));
    status.field("version", &stored.version, &Some(version.clone()));
    status.field("versions", &stored.versions, &Some(vec![Version { version }]));
    status.condition(AVAILABLE, Ok(Note::new(AVAILABLE, "the guest's API server is ready")));
}
