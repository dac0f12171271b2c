//! The webhook's metrics. Every label comes from a fixed set, so a tenant cannot add series.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::Route;
use crate::admission::Finding;

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Allowed,
    Refused,
    Malformed,
}

pub struct Metrics {
    reviews: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram>,
    findings: Family<Labels<2>, Counter>,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            reviews: Family::default(),
            // From 40 µs to 10 s, which is past the webhooks' timeouts.
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.000_04, 4.0, 10))
            }),
            findings: Family::default(),
        };
        registry.register("reviews", "Admission reviews answered", metrics.reviews.clone());
        registry.register(
            "review_duration_seconds",
            "Time taken to answer a review",
            metrics.durations.clone(),
        );
        registry.register("findings", "Findings reported, by rule", metrics.findings.clone());
        metrics
    }

    pub fn count_review(&self, route: Route, outcome: Outcome, duration: Duration) {
        let route = match route {
            Route::Mutate => ("route", "mutate"),
            Route::Validate => ("route", "validate"),
        };
        let result = match outcome {
            Outcome::Allowed => "allowed",
            Outcome::Refused => "refused",
            Outcome::Malformed => "malformed",
        };
        self.reviews.get_or_create(&[route, ("result", result)]).inc();
        self.durations.get_or_create(&[route]).observe(duration.as_secs_f64());
    }

    pub fn count_findings(&self, findings: &[Finding]) {
        for finding in findings {
            self.findings
                .get_or_create(&[
                    ("rule", finding.rule.id()),
                    ("severity", finding.severity.as_str()),
                ])
                .inc();
        }
    }
}
