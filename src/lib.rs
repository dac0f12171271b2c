//! An admission webhook and reconciler for [k3k](https://github.com/rancher/k3k) Clusters.
//!
//! The product is the `k3k-gate` binary; this library offers only its entry point.
//! `docs/architecture.md` has a map of the modules.

// These do I/O.
mod admin;
mod cli;
mod controllers;
mod guest;
mod host;
mod lifecycle;
mod pki;
mod webhook;

// These are pure: no client, clock or network.
mod admission;
mod k3k;
mod k3s;
mod manifest;
mod settings;
mod text;

#[cfg(any(test, fuzzing))]
pub mod fuzz;

pub use cli::run;

/// Our field manager, and the name on everything that we own.
const NAME: &str = "k3k-gate";

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
