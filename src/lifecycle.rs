//! The two steps of a shutdown that loses no request.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct Lifecycle {
    /// First step: report unready, but keep serving while traffic moves elsewhere.
    pub draining: CancellationToken,
    /// Second step: finish what is under way, and return.
    pub stopping: CancellationToken,
}

impl Lifecycle {
    /// Steps through the shutdown on SIGTERM, with `delay` between the steps. SIGINT comes from a
    /// person at a terminal, who is not kept waiting.
    pub fn following_signals(delay: Duration) -> std::io::Result<Self> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let lifecycle = Self::default();
        let Self { draining, stopping } = lifecycle.clone();
        tokio::spawn(async move {
            let terminated = async {
                terminate.recv().await;
                tracing::info!(?delay, "draining");
                draining.cancel();
                tokio::time::sleep(delay).await;
            };
            tokio::select! {
                () = terminated => {}
                _ = interrupt.recv() => draining.cancel(),
            }
            stopping.cancel();
        });
        Ok(lifecycle)
    }
}
