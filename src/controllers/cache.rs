//! Watches that outlast any failure, and the slim caches that they feed.

use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use kube::core::DeserializeGuard;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::queue::backoff;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A page is held whole before its objects are slimmed.
const PAGE_SIZE: u32 = 100;

/// A kind that can be cached and reconciled.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + PartialEq + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()>
        + Clone
        + Debug
        + DeserializeOwned
        + PartialEq
        + Send
        + Sync
        + 'static
{
}

/// A watch that starts again from a list after any error, so it also waits for a missing CRD.
/// Each attempt begins with [`Event::Init`].
pub fn events<K>(api: Api<K>, config: watcher::Config) -> BoxStream<'static, Event<K>>
where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let path = api.resource_url().to_owned();
    let start = move || (watcher(api.clone(), config.clone()).boxed(), Instant::now());
    let state = (start(), 0, start, path);
    stream::unfold(state, |((mut watch, mut since), mut failures, start, path)| async move {
        loop {
            let error = match watch.next().await? {
                Ok(event) => return Some((event, ((watch, since), failures, start, path))),
                Err(error) => error.to_string(),
            };
            failures = if since.elapsed() > 2 * LONGEST_PAUSE { 1 } else { failures + 1 };
            if u32::is_power_of_two(failures) {
                let error = crate::text::escaped(&error, 300);
                tracing::warn!(path, %error, "cannot watch; will keep trying");
            }
            sleep(backoff(failures, LONGEST_PAUSE)).await;
            (watch, since) = start();
        }
    })
    .boxed()
}

type Subscribers<K> = Arc<Mutex<Vec<mpsc::UnboundedSender<Arc<K>>>>>;

/// Objects of one kind in all namespaces. Dropping it ends the watch.
pub struct Cache<K: Kind> {
    pub store: Store<K>,
    subscribers: Subscribers<K>,
    _watch: AbortOnDropHandle<()>,
}

impl<K: Kind> Cache<K> {
    /// Keeps what `slim` makes of each object. `None` leaves one out, and must depend on its name
    /// alone. An object that does not parse is left out with a warning.
    pub fn watch(client: &kube::Client, config: watcher::Config, slim: fn(K) -> Option<K>) -> Self {
        let api = Api::<DeserializeGuard<K>>::all(client.clone());
        let mut events = events(api, config.page_size(PAGE_SIZE));
        let mut writer = Writer::default();
        let (store, subscribers) = (writer.as_reader(), Subscribers::default());
        let audience = Arc::clone(&subscribers);
        let watch = tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let Some(event) = slimmed(event, slim) else { continue };
                let changed = record(&mut writer, &event);
                let mut audience = audience.lock().unwrap_or_else(PoisonError::into_inner);
                audience.retain(|to| changed.iter().all(|new| to.send(Arc::clone(new)).is_ok()));
            }
        });
        Self { store, subscribers, _watch: AbortOnDropHandle::new(watch) }
    }

    /// Waits for the first complete list.
    pub async fn synced(&self) {
        // Fails only when the watch has ended, which takes dropping `self`.
        let _ = self.store.wait_until_ready().await;
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(name).within(namespace))
    }

    /// Every object now, and from then on each one that is added, changed or deleted. A change
    /// to something that `slim` drops is no change.
    pub fn changes(&self) -> impl Stream<Item = Arc<K>> + Send + use<K> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        self.subscribers.lock().unwrap_or_else(PoisonError::into_inner).push(sender);
        stream::iter(self.store.state()).chain(stream::poll_fn(move |cx| receiver.poll_recv(cx)))
    }
}

fn slimmed<K: Kind>(
    event: Event<DeserializeGuard<K>>,
    slim: fn(K) -> Option<K>,
) -> Option<Event<K>> {
    let read = |object: DeserializeGuard<K>| {
        let (namespace, name) = (object.namespace(), object.name_any());
        let skip = |_| tracing::warn!(kind = %K::kind(&()), namespace, name, "does not parse");
        let mut object = object.0.map_err(skip).ok()?;
        object.meta_mut().managed_fields = None;
        slim(object)
    };
    Some(match event {
        Event::Apply(object) => Event::Apply(read(object)?),
        Event::Delete(object) => Event::Delete(read(object)?),
        Event::InitApply(object) => Event::InitApply(read(object)?),
        Event::Init => Event::Init,
        Event::InitDone => Event::InitDone,
    })
}

/// Applies `event` to the store, and returns the objects that it changed.
fn record<K: Kind>(writer: &mut Writer<K>, event: &Event<K>) -> Vec<Arc<K>> {
    let store = writer.as_reader();
    let stored = |object: &K| store.get(&ObjectRef::from_obj(object));
    match event {
        Event::Apply(object) | Event::Delete(object) => {
            let before = stored(object);
            writer.apply_watcher_event(event);
            let after = stored(object);
            if before == after { Vec::new() } else { after.or(before).into_iter().collect() }
        }
        // Anything may have happened while the watch was down, deletions included.
        Event::InitDone => {
            let mut deleted = store.state();
            writer.apply_watcher_event(event);
            deleted.retain(|object| stored(object).is_none());
            [deleted, store.state()].concat()
        }
        Event::Init | Event::InitApply(_) => {
            writer.apply_watcher_event(event);
            Vec::new()
        }
    }
}
