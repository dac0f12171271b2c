//! The HTTPS server, and AdmissionReviews in and out.

mod access;
mod body;
mod clusters;
mod connections;
mod metrics;
mod own_kinds;
mod reply;
mod review;
pub mod server;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use body::Bodies;
use clusters::Objects;
use metrics::{Metrics, Outcome};
use prometheus_client::registry::Registry;
use reply::Verdict;
use review::{Malformed, Review};

use crate::controllers::optional;
use crate::host::Snapshot;
use crate::settings::Settings;
use crate::text::{escaped, plain};

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
enum Route {
    Mutate,
    Validate,
}

struct Webhook {
    settings: Arc<Settings>,
    host: Snapshot,
    client: Option<kube::Client>,
    bodies: Bodies,
    metrics: Metrics,
}

/// `/mutate` and `/validate`. `client` is `None` when running with no API server.
pub fn routes(
    settings: Arc<Settings>,
    host: Snapshot,
    client: Option<kube::Client>,
    metrics: &mut Registry,
) -> Router {
    let webhook = Webhook::new(settings, host, client, metrics);
    let handler =
        |route| post(async move |State(webhook), request| handle(webhook, route, request).await);
    Router::new()
        .route("/mutate", handler(Route::Mutate))
        .route("/validate", handler(Route::Validate))
        .with_state(Arc::new(webhook))
}

async fn handle(webhook: Arc<Webhook>, route: Route, request: Request) -> Response {
    let started = Instant::now();
    let (outcome, response) = match answer(&webhook, route, request).await {
        Ok((outcome, reply)) => (
            outcome,
            ([(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], reply)
                .into_response(),
        ),
        Err((status, reason)) => {
            tracing::debug!(%status, reason, "bad review");
            (Outcome::Malformed, (status, reason + "\n").into_response())
        }
    };
    webhook.metrics.count_review(route, outcome, started.elapsed());
    response
}

async fn answer(
    webhook: &Webhook,
    route: Route,
    request: Request,
) -> Result<(Outcome, Vec<u8>), (StatusCode, String)> {
    let body = webhook.bodies.read(request.into_body()).await?;
    let malformed =
        |error: Malformed| (StatusCode::BAD_REQUEST, escaped(&error.to_string(), 300).to_string());
    let reviewing = webhook.review(route, body.bytes());
    // A huge review must not hold up the small ones that share its thread.
    match body.is_large() {
        true => {
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(reviewing))
        }
        false => reviewing.await,
    }
    .map_err(malformed)
}

impl Webhook {
    fn new(
        settings: Arc<Settings>,
        host: Snapshot,
        client: Option<kube::Client>,
        metrics: &mut Registry,
    ) -> Self {
        Self { settings, host, client, bodies: Bodies::default(), metrics: Metrics::new(metrics) }
    }

    async fn review(&self, route: Route, body: &[u8]) -> Result<(Outcome, Vec<u8>), Malformed> {
        if route == Route::Validate
            && let Some((review, objects)) = Objects::with_review(body)
        {
            return Ok(self.conclude(&review, &self.validate_cluster(&review, &objects).await));
        }
        let review: Review<'_> = Review::parse(body)?;
        let verdict = match route {
            _ if !review.is_a_write() => Verdict::default(),
            Route::Mutate if review.is_about_a_cluster() => self.mutate_cluster(&review)?,
            Route::Validate if review.is_about_a_cluster() => {
                self.validate_cluster(&review, &Objects::of(&review)?).await
            }
            Route::Validate if review.kind.group == optional::GROUP => {
                Box::pin(self.validate_own_kind(&review)).await?
            }
            Route::Mutate | Route::Validate => Verdict::default(),
        };
        Ok(self.conclude(&review, &verdict))
    }

    fn conclude(&self, review: &Review<'_>, verdict: &Verdict) -> (Outcome, Vec<u8>) {
        self.metrics.count_findings(&verdict.findings);
        let outcome = if verdict.is_allowed() { Outcome::Allowed } else { Outcome::Refused };
        if outcome == Outcome::Refused {
            log_refusal(review, verdict);
        }
        (outcome, reply::encode(review, verdict))
    }
}

fn log_refusal(review: &Review<'_>, verdict: &Verdict) {
    let mut rules: Vec<_> = verdict.denials().map(|finding| finding.rule.id()).collect();
    rules.sort_unstable();
    rules.dedup();
    tracing::info!(
        user = %escaped(&review.user().username, 256),
        operation = ?review.operation,
        kind = %plain(&review.kind.kind),
        object = %format_args!("{}/{}", plain(&review.namespace), plain(verdict.name_or(review))),
        rules = %rules.join(","),
        dry_run = review.dry_run.unwrap_or_default(),
        "refused"
    );
}

/// The replies of both routes, for the fuzzer.
#[cfg(any(test, fuzzing))]
pub fn answer_without_host(body: &[u8]) -> Vec<Vec<u8>> {
    use futures::FutureExt;
    let webhook = Webhook::new(Arc::default(), Snapshot::default(), None, &mut Registry::default());
    let reply = |route| Some(webhook.review(route, body).now_or_never()?.ok()?.1);
    // Our own kinds set a timer, which needs a runtime even though it never fires.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    let _context = runtime.as_ref().map(tokio::runtime::Runtime::enter);
    [Route::Mutate, Route::Validate].into_iter().filter_map(reply).collect()
}
