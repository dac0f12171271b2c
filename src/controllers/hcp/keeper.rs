//! Puts a guest's endpoints back when k3k overwrites them.
//!
//! A repair makes no call to the host: it is quick however busy the host is, and cannot wake k3k.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use futures::{Stream, StreamExt, stream};
use kube::Api;
use kube::runtime::watcher::{Config, Event};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::publication::{NAME, NAMESPACE, Outcome, Publication, SLICES};
use crate::controllers::cache::events;
use crate::guest::Guest;

/// Limits a contest with another writer, and is far below the 3 s after which agents act.
const PAUSE: Duration = Duration::from_millis(200);

/// Dropping it ends the watches, and leaves the guest's objects as they are.
pub struct Keeper {
    kept: Arc<Kept>,
    _repairs: AbortOnDropHandle<()>,
}

struct Kept {
    guest: Arc<Guest>,
    wanted: ArcSwapOption<Publication>,
    /// Held all through a write, so that an old value cannot land after a new one.
    writing: Mutex<()>,
}

impl Keeper {
    /// `wake` is called when repairs start to fail, and when they work again.
    pub fn start(guest: Arc<Guest>, repairs: Counter, wake: impl Fn() + Send + 'static) -> Self {
        let kept = Arc::new(Kept { guest, wanted: Default::default(), writing: Mutex::default() });
        let task = tokio::spawn(Arc::clone(&kept).repair(repairs, wake));
        Self { kept, _repairs: AbortOnDropHandle::new(task) }
    }

    pub fn watches(&self, guest: &Arc<Guest>) -> bool {
        Arc::ptr_eq(&self.kept.guest, guest)
    }

    /// Writes `publication`, and keeps it from now on.
    pub async fn publish(&self, publication: Publication) -> kube::Result<Outcome> {
        let _writing = self.kept.writing.lock().await;
        self.kept.wanted.store(Some(Arc::new(publication)));
        self.kept.write().await
    }
}

impl Kept {
    async fn write(&self) -> kube::Result<Outcome> {
        match self.wanted.load_full() {
            Some(wanted) => Box::pin(wanted.write(&self.guest.client)).await,
            None => Ok(Outcome::Unchanged),
        }
    }

    async fn repair(self: Arc<Self>, repairs: Counter, wake: impl Fn()) {
        let by_name = Config::default().fields(&format!("metadata.name={NAME}"));
        let endpoints = events(Api::namespaced(self.guest.client.clone(), NAMESPACE), by_name);
        let by_label = Config::default().labels(SLICES);
        let slices = events(Api::namespaced(self.guest.client.clone(), NAMESPACE), by_label);
        let mut doubts = stream::select(
            self.doubts(endpoints, |wanted, live| wanted.endpoints(Some(live)).is_none()),
            self.doubts(slices, |wanted, live| wanted.slice(Some(live)).is_none()),
        )
        .ready_chunks(1024);
        let mut was_kept = true;
        while doubts.next().await.is_some() {
            let writing = self.writing.lock().await;
            let outcome = self.write().await.ok();
            drop(writing);
            if outcome == Some(Outcome::Written) {
                repairs.inc();
            }
            let is_kept = matches!(outcome, Some(Outcome::Written | Outcome::Unchanged));
            // A repair that failed has no event coming, so a pass has to take it over.
            if is_kept != was_kept {
                wake();
            }
            was_kept = is_kept;
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// The events after which the guest's objects may be wrong, or the guest away.
    fn doubts<K>(
        &self,
        events: impl Stream<Item = Event<K>>,
        is_right: fn(&Publication, K) -> bool,
    ) -> impl Stream<Item = ()> {
        events.enumerate().flat_map(move |event| {
            let is_fine = match event {
                // A first list with its one object. Any later list follows an error.
                (0, Event::Init) | (2, Event::InitDone) => true,
                (_, Event::Apply(live) | Event::InitApply(live)) => {
                    self.wanted.load().as_deref().is_none_or(|wanted| is_right(wanted, live))
                }
                (_, Event::Init | Event::InitDone | Event::Delete(_)) => false,
            };
            stream::iter((!is_fine).then_some(()))
        })
    }
}
