//! Puts a guest's endpoints back when k3k overwrites them.
//!
//! A repair makes no call to the host: it is quick however busy the host is, and cannot wake k3k.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Endpoints;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::watcher::Config;
use kube::{Api, Client};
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
    guest: Arc<Guest>,
    /// Locked all through a write, so that an old value cannot land after a new one.
    wanted: Arc<Mutex<Option<Publication>>>,
    _repairs: AbortOnDropHandle<()>,
}

impl Keeper {
    /// `wake` is called when repairs start to fail, and when they work again.
    pub fn start(guest: Arc<Guest>, repairs: Counter, wake: impl Fn() + Send + 'static) -> Self {
        let wanted = Arc::default();
        let task = tokio::spawn(keep(guest.client.clone(), Arc::clone(&wanted), repairs, wake));
        Self { guest, wanted, _repairs: AbortOnDropHandle::new(task) }
    }

    pub fn watches(&self, guest: &Arc<Guest>) -> bool {
        Arc::ptr_eq(&self.guest, guest)
    }

    /// Writes `publication`, and keeps it from now on.
    pub async fn publish(&self, publication: Publication) -> kube::Result<Outcome> {
        self.wanted.lock().await.insert(publication).write(&self.guest.client).await
    }
}

async fn keep(
    guest: Client,
    wanted: Arc<Mutex<Option<Publication>>>,
    repairs: Counter,
    wake: impl Fn(),
) {
    let by_name = Config::default().fields(&format!("metadata.name={NAME}"));
    let endpoints = events(Api::<Endpoints>::namespaced(guest.clone(), NAMESPACE), by_name);
    let slices = Api::<EndpointSlice>::namespaced(guest.clone(), NAMESPACE);
    let slices = events(slices, Config::default().labels(SLICES));
    // The first event only says that a list has begun. A later one of its kind follows an error.
    let changes = stream::select(endpoints.skip(1).map(drop), slices.skip(1).map(drop));
    let mut changes = changes.ready_chunks(1024);
    let mut was_kept = true;
    while changes.next().await.is_some() {
        let outcome = match &*wanted.lock().await {
            Some(publication) => Box::pin(publication.write(&guest)).await,
            None => continue,
        };
        if matches!(outcome, Ok(Outcome::Written)) {
            repairs.inc();
        }
        let is_kept = matches!(outcome, Ok(Outcome::Written | Outcome::Unchanged));
        // A repair that failed has no event coming, so a pass has to take it over.
        if is_kept != was_kept {
            wake();
        }
        was_kept = is_kept;
        tokio::time::sleep(PAUSE).await;
    }
}
