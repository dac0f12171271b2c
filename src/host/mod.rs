//! A snapshot of the host, kept current by watches.

mod kinds;

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use kinds::{Kind, Watched};
use kube::api::ListParams;
use kube::runtime::utils::Backoff;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};

use crate::admin::Milestone;
use crate::admission::facts::{HostFacts, Table};

/// An array of `$body`, once for each kind as `$K`.
macro_rules! for_every_kind {
    ($K:ident => $body:expr) => {
        for_every_kind!($K => $body; Namespace Policy Node StorageClass ServiceCidr Service Cluster ServerSet)
    };
    ($K:ident => $body:expr; $($kind:ident)*) => {
        [$({ type $K = kinds::$kind; $body }),*]
    };
}

/// Lists everything once. Also returns the kinds that the host lacks or the user may not list.
pub async fn read_once(client: &Client) -> anyhow::Result<(HostFacts, Vec<&'static str>)> {
    let mut facts = HostFacts::default();
    let unknown = for_every_kind!(K => {
        *K::table(&mut facts) = list::<K>(client).await.with_context(|| format!("cannot list {}", K::PLURAL))?;
        K::table(&mut facts).is_none().then_some(K::PLURAL)
    });
    Ok((facts, unknown.into_iter().flatten().collect()))
}

async fn list<K: Kind>(client: &Client) -> kube::Result<Option<Table<K::Fact>>> {
    match Api::<Watched<K>>::all(client.clone())
        .list(&ListParams::default().labels(K::LABELS))
        .await
    {
        Ok(objects) => {
            Ok(Some(objects.into_iter().map(|object| (object.key(), object.facts)).collect()))
        }
        Err(kube::Error::Api(status)) if matches!(status.code, 403 | 404) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The default knows nothing, and stays so.
#[derive(Clone, Default)]
pub struct Snapshot(Arc<RwLock<HostFacts>>);

impl Snapshot {
    /// Starts the watches, and reaches `synced` once each kind is listed or known not to be served.
    pub fn watch(client: &Client, synced: Milestone) -> Self {
        let snapshot = Self::default();
        let first_lists = for_every_kind!(K => snapshot.follow::<K>(client));
        tokio::spawn(async move {
            futures::future::join_all(first_lists.iter().map(Milestone::reached)).await;
            tracing::info!("in sync with the host");
            synced.reach();
        });
        snapshot
    }

    pub fn read(&self) -> RwLockReadGuard<'_, HostFacts> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn edit<K: Kind, T>(&self, edit: impl FnOnce(&mut Option<Table<K::Fact>>) -> T) -> T {
        edit(K::table(&mut self.0.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn follow<K: Kind>(&self, client: &Client) -> Milestone {
        let listed = Milestone::default();
        tokio::spawn(self.clone().keep_current::<K>(client.clone(), listed.clone()));
        listed
    }

    async fn keep_current<K: Kind>(self, client: Client, listed: Milestone) {
        let config = watcher::Config::default().labels(K::LABELS);
        let mut events =
            watcher(Api::<Watched<K>>::all(client), config).backoff(Retry::default()).boxed();
        // A new list is built aside, so that the last one keeps serving until it is complete.
        let mut next = Table::default();
        let mut trouble = None;
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Init) => next = Table::default(),
                Ok(watcher::Event::InitApply(object)) => next.insert(object.key(), object.facts),
                Ok(watcher::Event::InitDone) => {
                    let _freed_outside_the_lock =
                        self.edit::<K, _>(|table| table.replace(std::mem::take(&mut next)));
                    if trouble.take().is_some() {
                        tracing::info!(kind = K::PLURAL, "listed");
                    }
                    listed.reach();
                }
                Ok(watcher::Event::Apply(object)) => {
                    trouble = None;
                    self.edit::<K, _>(|table| {
                        table.as_mut().map(|table| table.insert(object.key(), object.facts))
                    });
                }
                Ok(watcher::Event::Delete(object)) => {
                    self.edit::<K, _>(|table| {
                        table.as_mut().map(|table| table.remove(&object.key()))
                    });
                }
                Err(error) => {
                    let now = Trouble::of(&error);
                    if now == Trouble::NotServed {
                        self.edit::<K, _>(Option::take);
                        listed.reach();
                    }
                    if trouble.replace(now) != Some(now) {
                        now.log(K::PLURAL, &error);
                    }
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    NotServed,
    /// The watch fell too far behind, and a new list follows.
    Expired,
    Unreachable,
}

impl Trouble {
    fn of(error: &watcher::Error) -> Self {
        match error {
            watcher::Error::InitialListFailed(kube::Error::Api(status))
            | watcher::Error::WatchStartFailed(kube::Error::Api(status))
                if status.code == 404 =>
            {
                Self::NotServed
            }
            watcher::Error::WatchError(status) if status.code == 410 => Self::Expired,
            _ => Self::Unreachable,
        }
    }

    fn log(self, kind: &str, error: &watcher::Error) {
        match self {
            Self::NotServed => tracing::warn!(
                kind,
                "the host does not serve this kind; rules that need it wait until it does"
            ),
            Self::Expired => tracing::debug!(kind, "the watch expired"),
            Self::Unreachable => {
                tracing::warn!(kind, %error, "cannot watch the host; keeping what is known")
            }
        }
    }
}

/// Doubles up to a few seconds: stale facts matter more than a handful of failed requests.
#[derive(Default)]
struct Retry(Duration);

impl Iterator for Retry {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(250), Duration::from_secs(5));
        Some(self.0)
    }
}

impl Backoff for Retry {
    /// Every attempt starts with an event, so a reset would poll a missing API at full speed.
    fn reset(&mut self) {}
}
