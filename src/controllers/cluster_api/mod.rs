//! Cluster API: machines that join a hosted control plane by themselves.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::Context;
use super::guard::Guard;

pub const GUARDS: &[Guard] = &[];

pub fn crds() -> Vec<CustomResourceDefinition> {
    Vec::new()
}

pub async fn run(_context: Arc<Context>) {}
