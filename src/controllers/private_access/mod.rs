//! Private access: a NetBird proxy in front of a guest's API.

use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::Context;
use super::guard::Guard;

pub const GUARDS: &[Guard] = &[];

pub fn crds() -> Vec<CustomResourceDefinition> {
    Vec::new()
}

pub async fn run(_context: Arc<Context>) {}
