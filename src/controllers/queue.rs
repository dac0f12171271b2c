//! Runs a reconcile function over a cache, and decides when each object gets its next pass.

use std::collections::HashMap;
use std::convert::Infallible;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{Stream, StreamExt};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::{Action, Controller, Error};
use kube::runtime::reflector::ObjectRef;
use tracing::Instrument;

use super::Context;
use super::cache::{Cache, Kind};
use crate::text::escaped;

/// Secrets are not watched, so this is how long a change to one can go unnoticed.
const RESYNC: Duration = Duration::from_secs(300);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// When an object needs its next pass, if no watch calls for one sooner. The default is the
/// regular resync.
#[derive(Clone, Copy, Debug, Default)]
pub struct Next {
    due: Option<Timestamp>,
    is_waiting: bool,
}

impl Next {
    /// No later than `time`, as for a renewal.
    pub fn by(&mut self, time: Timestamp) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    /// Soon, then ever less often: for something that no watch will report.
    pub fn retry(&mut self) {
        self.is_waiting = true;
    }

    fn delay(self, retries: u32) -> Duration {
        let regular = if retries > 0 { backoff(retries, LONGEST_RETRY) } else { jittered(RESYNC) };
        let left = |due: Timestamp| due.duration_since(Timestamp::now()).try_into();
        self.due.map_or(regular, |due| regular.min(left(due).unwrap_or(FIRST_RETRY)))
    }
}

/// Doubles with each failure, counted from 1.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    let factor = 2_u32.saturating_pow(failures.saturating_sub(1));
    jittered(FIRST_RETRY.saturating_mul(factor).min(longest))
}

/// Up to a fifth less, so that objects that started together drift apart.
fn jittered(delay: Duration) -> Duration {
    let random = RandomState::new().hash_one(()) as u8;
    delay - delay / 5 * random.into() / 255
}

/// Reconciles each object of `cache` when it changes, when `triggers` names it, and when its
/// [`Next`] is due. A failed pass is retried. Passes of different objects never wait for each other.
pub async fn run<K, Pass>(
    controller: &'static str,
    context: &Context,
    cache: &Cache<K>,
    triggers: impl Stream<Item = ObjectRef<K>> + Send + 'static,
    reconcile: impl Fn(Arc<K>) -> Pass,
) where
    K: Kind,
    Pass: Future<Output = anyhow::Result<Next>> + Send + 'static,
{
    let retries = Arc::new(Retries::default());
    let pass = |object: Arc<K>, _| {
        let (key, retries) = (ObjectRef::from_obj(&*object).to_string(), Arc::clone(&retries));
        let reconciles = context.metrics.reconciles.clone();
        let (namespace, name) = (object.namespace(), object.name_any());
        // At this level, warnings name their object even when nothing else is logged.
        let span = tracing::error_span!("pass", controller, namespace, name);
        let pass = Box::pin(reconcile(object));
        async move {
            let outcome = pass.await;
            let result = if outcome.is_ok() { "success" } else { "error" };
            reconciles.get_or_create(&[("controller", controller), ("result", result)]).inc();
            let next = outcome.unwrap_or_else(|error| {
                tracing::warn!(error = %escaped(&format!("{error:#}"), 500), "will retry");
                Next { due: None, is_waiting: true }
            });
            Ok::<_, Infallible>(Action::requeue(next.delay(retries.count(key, next.is_waiting))))
        }
        .instrument(span)
    };
    Controller::for_shared_stream(cache.changes(), cache.store.clone())
        .reconcile_on(triggers)
        .run(pass, |_, never, _| match *never {}, Arc::new(()))
        .for_each(|outcome| {
            if let Err(Error::ObjectNotFound(object)) = outcome {
                retries.count(object.to_string(), false);
            }
            std::future::ready(())
        })
        .await;
}

#[derive(Default)]
struct Retries(Mutex<HashMap<String, u32>>);

impl Retries {
    /// How many passes in a row have now asked for a retry.
    fn count(&self, object: String, is_waiting: bool) -> u32 {
        let mut counts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before = counts.remove(&object).unwrap_or_default();
        if is_waiting { *counts.entry(object).or_insert(before.saturating_add(1)) } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_pass_is_the_earliest_that_was_asked_for() {
        let mut next = Next::default();
        assert!((RESYNC * 4 / 5..=RESYNC).contains(&next.delay(0)));
        assert!((LONGEST_RETRY * 4 / 5..=LONGEST_RETRY).contains(&next.delay(u32::MAX)));
        next.by(Timestamp::now() + Duration::from_secs(100));
        next.by(Timestamp::MAX);
        assert!(next.delay(0) <= Duration::from_secs(100));
        assert!(next.delay(1) <= FIRST_RETRY);
    }
}
