//! Real processes for the tests: etcd, kube-apiserver, kubectl and k3k-gate.

mod api_server;
mod authority;
pub mod client;
mod gate;
mod k3k;
mod objects;
mod process;
mod proxy;
pub mod release;

use std::fmt::Debug;
use std::time::Duration;

pub use api_server::ApiServer;
pub use authority::{Authority, Pair};
pub use gate::{Gate, k3k_gate};
pub use k3k::{CLUSTER, GUESTS_ON_LOOPBACK, SERVER_TOKEN};
pub use process::{Outcome, Process, free_port, run, tool};
pub use proxy::Traffic;
use serde_json::Value;
use tokio::time::Instant;

/// Generous, because it is only ever reached by a failing test.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    until(what, async || probe().await.ok_or("nothing")).await
}

/// Polls until `probe` is `Ok`. On a timeout the last error says what was seen instead.
pub async fn until<T, E: Debug>(what: &str, mut probe: impl AsyncFnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(seen) => {
                assert!(Instant::now() < deadline, "timed out waiting for {what}; saw {seen:#?}")
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap_or_else(|error| panic!("{error}"))
}
