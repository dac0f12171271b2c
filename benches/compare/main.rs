//! The benchmarks of `docs/performance.md`. Arguments choose some of them by name. Linux only.

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod check;
mod fleet;
mod latency;
mod load;
mod reviews;
// The tests use the rest of it.
#[allow(dead_code, unused_imports)]
#[path = "../../tests/cluster/support/mod.rs"]
mod support;
mod usage;

use std::path::Path;

use futures::FutureExt;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let benchmarks = [
        ("opa", reviews::against_opa().boxed_local()),
        ("latency", latency::through_the_api_server().boxed_local()),
        ("host", reviews::on_a_large_host().boxed_local()),
        ("input", reviews::on_large_input().boxed_local()),
        ("fleet", fleet::converge().boxed_local()),
        ("check", check::many_files().boxed_local()),
    ];
    for (name, benchmark) in benchmarks {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            println!("\n## {name}");
            benchmark.await;
        }
    }
}

/// The path of a file of the project.
fn file(path: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path).to_str().unwrap().to_owned()
}

/// The value below which `share` of the samples lie.
fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

fn target(what: &str, measured: f64, at_most: f64) {
    let verdict = if measured <= at_most { "met" } else { "MISSED" };
    println!("{verdict:>6}: {what}: {measured:.3}, target at most {at_most:.3}");
}
