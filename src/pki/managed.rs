//! Self-managed certificates. Every replica runs this loop, with no leader: each write names the
//! version that it read, so one replica wins and the others take what it wrote.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::stream::{self, BoxStream, StreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ObjectMeta, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::configurations::{self, Configuration, service_host};
use super::identity::Identity;
use super::rotation::{Replica, SecretData};
use crate::NAME;
use crate::admin::Milestone;

const SECRET: &str = "k3k-gate-tls";
/// Timers stand still while a machine is suspended, so the wall clock is read at least this often.
const MAX_WAIT: Duration = Duration::from_secs(60);
/// Keeps a quarrel with another writer of `caBundle` from flooding the API server.
const MIN_WAIT: Duration = Duration::from_millis(200);
const RETRY_WAIT: Duration = Duration::from_secs(5);
const PASS_DEADLINE: Duration = Duration::from_secs(30);

/// Keeps the Secret, each `caBundle` and `identity` current, for as long as it is polled.
pub async fn run(
    client: kube::Client,
    namespace: String,
    identity: Arc<Identity>,
    has_pair: Milestone,
) {
    let secrets = Api::namespaced(client.clone(), &namespace);
    let watches = configurations::apis(&client).map(|api| changes(api, NAME));
    let mut changed =
        stream::select_all(watches.into_iter().chain([changes(secrets.clone(), SECRET)]))
            .ready_chunks(64);
    let mut keeper = Keeper { client, secrets, namespace, identity, replica: Replica::default() };
    loop {
        let outcome = timeout(PASS_DEADLINE, keeper.pass()).await;
        let wait = match outcome.context("the API server did not answer").flatten() {
            Ok(wait) => {
                has_pair.reach();
                wait.min(MAX_WAIT)
            }
            Err(error) if is_lost_race(&error) => Duration::ZERO,
            Err(error) => {
                tracing::warn!(error = %causes(&error), "cannot keep the certificates current");
                RETRY_WAIT
            }
        };
        sleep(MIN_WAIT).await;
        let _ = timeout(wait, changed.next()).await;
    }
}

struct Keeper {
    client: kube::Client,
    secrets: Api<Secret>,
    namespace: String,
    identity: Arc<Identity>,
    replica: Replica,
}

impl Keeper {
    /// Returns how long the result holds if nobody changes anything.
    async fn pass(&mut self) -> anyhow::Result<Duration> {
        // In this order, so that a bundle from an outdated Secret can only fail to be written.
        let configurations = Configuration::read_all(&self.client, &self.namespace).await?;
        let secret = self.secrets.get_opt(SECRET).await.with_context(|| self.cannot("read"))?;

        let mut names = BTreeSet::from([service_host(NAME, &self.namespace)]);
        names.extend(configurations.iter().flat_map(Configuration::hosts));
        let names = Vec::from_iter(names);
        let trusted = configurations.iter().flat_map(Configuration::trusted).collect();
        let stored = secret.as_ref().and_then(|secret| secret.data.clone()).unwrap_or_default();
        let keys = self.replica.renew(&stored, trusted, &names, Timestamp::now())?;

        let data = keys.secret_data();
        if data != stored {
            self.store(secret, data).await.with_context(|| self.cannot("write"))?;
        }
        for configuration in &configurations {
            configuration.publish(keys.bundle()).await?;
        }
        let now = Timestamp::now();
        self.identity.present(self.replica.choose(&keys, &names, now));
        Ok(self.replica.time_to_next_step(&keys, now).unsigned_abs())
    }

    async fn store(&self, existing: Option<Secret>, data: SecretData) -> kube::Result<()> {
        let params = PostParams { field_manager: Some(NAME.into()), ..Default::default() };
        let data = Some(data);
        if let Some(existing) = existing {
            self.secrets.replace(SECRET, &params, &Secret { data, ..existing }).await?;
        } else {
            let metadata = ObjectMeta {
                name: Some(SECRET.into()),
                labels: Some([("app.kubernetes.io/managed-by".into(), NAME.into())].into()),
                ..Default::default()
            };
            let type_ = Some("kubernetes.io/tls".into());
            let secret = Secret { metadata, data, type_, ..Default::default() };
            self.secrets.create(&params, &secret).await?;
        }
        tracing::info!(secret = SECRET, "stored new certificates");
        Ok(())
    }

    fn cannot(&self, verb: &str) -> String {
        format!("cannot {verb} the Secret {}/{SECRET}", self.namespace)
    }
}

/// An item whenever the named object may have changed. A pass reports whatever makes a watch fail.
fn changes<K>(api: Api<K>, name: &str) -> BoxStream<'static, ()>
where
    K: kube::Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let one_object = watcher::Config::default().fields(&format!("metadata.name={name}"));
    let events = watcher(api, one_object).default_backoff();
    events.filter_map(|event| std::future::ready(event.ok().map(drop))).boxed()
}

fn is_lost_race(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409)
}

/// The chain of causes, with the API server's message in place of kube's dump of its whole reply.
fn causes(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => format!("{error}: {}", status.message),
        _ => format!("{error:#}"),
    }
}
