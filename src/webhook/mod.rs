//! The HTTPS server, and AdmissionReviews in and out.

mod connections;
pub mod server;

use std::sync::Arc;

use axum::Router;
use prometheus_client::registry::Registry;

use crate::host::Snapshot;
use crate::settings::Settings;

/// `/mutate` and `/validate`. `client` is `None` when running with no API server.
pub fn routes(
    _settings: Arc<Settings>,
    _host: Snapshot,
    _client: Option<kube::Client>,
    _metrics: &mut Registry,
) -> Router {
    Router::new()
}
