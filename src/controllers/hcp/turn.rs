//! Lets a few passes work at a time, without making them wait for another's guest.
//!
//! With no limit, a thousand passes would advance in step, and overload the API servers into
//! missing their deadlines. With a plain limit, hanging guests would use it up.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

pub struct Turns(Semaphore);

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self(Semaphore::new(at_once))
    }

    pub async fn wait(&self) -> Turn<'_> {
        Turn(self.0.acquire().await.ok())
    }
}

pub struct Turn<'a>(Option<SemaphorePermit<'a>>);

impl Turn<'_> {
    /// Runs `step` to its end, but lets the next pass begin once it has taken `patience`.
    pub async fn yield_after<T>(&mut self, patience: Duration, step: impl Future<Output = T>) -> T {
        let mut step = pin!(step);
        if let Ok(outcome) = tokio::time::timeout(patience, &mut step).await {
            return outcome;
        }
        self.0 = None;
        step.await
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_slow_step_holds_up_the_next_pass_only_for_its_patience() {
        let (turns, start, seconds) = (Turns::new(1), Instant::now(), Duration::from_secs);
        let pass = async |takes| {
            turns.wait().await.yield_after(seconds(2), sleep(seconds(takes))).await;
            start.elapsed().as_secs()
        };
        assert_eq!(tokio::join!(biased; pass(1), pass(60), pass(1)), (1, 61, 4));
    }
}
