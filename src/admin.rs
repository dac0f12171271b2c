//! The plain-HTTP admin port: probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::registry::Registry;
use tokio_util::sync::CancellationToken;

use crate::lifecycle::Lifecycle;

/// What the parts of the process register at start-up.
pub struct Admin {
    pub metrics: Registry,
    awaited: Vec<(&'static str, Milestone)>,
    lifecycle: Lifecycle,
}

/// Something that has to happen once before the process is ready.
#[derive(Clone, Default)]
pub struct Milestone(CancellationToken);

impl Milestone {
    pub fn reach(&self) {
        self.0.cancel();
    }

    pub fn is_reached(&self) -> bool {
        self.0.is_cancelled()
    }

    pub async fn reached(&self) {
        self.0.cancelled().await;
    }
}

impl Admin {
    pub fn new(lifecycle: Lifecycle) -> Self {
        Self { metrics: Registry::with_prefix("k3k_gate"), awaited: Vec::new(), lifecycle }
    }

    /// Keeps `/readyz` failing, with "waiting for `what`", until the milestone is reached.
    pub fn wait_for(&mut self, what: &'static str) -> Milestone {
        let milestone = Milestone::default();
        self.awaited.push((what, milestone.clone()));
        milestone
    }

    pub fn routes(self) -> Router {
        Router::new()
            .route("/livez", get(async || "ok\n"))
            .route("/readyz", get(readyz))
            .route("/metrics", get(metrics))
            .with_state(Arc::new(self))
    }
}

async fn readyz(State(admin): State<Arc<Admin>>) -> (StatusCode, String) {
    if admin.lifecycle.draining.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n".into());
    }
    match admin.awaited.iter().find(|(_, milestone)| !milestone.is_reached()) {
        Some((what, _)) => (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for {what}\n")),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Result<impl IntoResponse, StatusCode> {
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &admin.metrics)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, format)], text))
}
