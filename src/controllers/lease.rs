//! Leader election. Every write carries the resourceVersion that it read, so only one can win.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::Api;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::apply::post_params;
use crate::NAME;
use crate::k3s::token::random_word;

/// How long others wait for a silent leader.
const DURATION_SECONDS: u16 = 15;
/// How long a leader works on without a renewal. The difference is the safety margin.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
const CALL_DEADLINE: Duration = Duration::from_secs(5);

pub struct Election {
    leases: Api<Lease>,
    identity: String,
}

/// Another holder's record, and when we first saw it. Its own times are from another clock.
type Sighting = Option<(LeaseSpec, Instant)>;

impl Election {
    pub fn new(client: kube::Client, namespace: &str) -> anyhow::Result<Self> {
        let pod = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
        let suffix = random_word(8).context("the system has no randomness")?;
        Ok(Self { leases: Api::namespaced(client, namespace), identity: format!("{pod}_{suffix}") })
    }

    /// Waits to become the leader, and returns the time from which the term counts.
    pub async fn win(&self) -> Instant {
        let mut sighting = None;
        loop {
            let started = Instant::now();
            if self.attempt(&mut sighting).await == Some(true) {
                tracing::info!(identity = self.identity, "leading");
                return started;
            }
            sleep(RETRY_PERIOD).await;
        }
    }

    /// Renews the Lease, and returns when it can no longer be counted on.
    pub async fn hold(&self, mut renewed: Instant) {
        loop {
            let renewal = async {
                sleep(RETRY_PERIOD).await;
                (Instant::now(), self.attempt(&mut None).await)
            };
            match timeout_at(renewed + RENEW_DEADLINE, renewal).await {
                Ok((started, Some(true))) => renewed = started,
                Ok((_, None)) => {}
                Ok((_, Some(false))) | Err(_) => return tracing::warn!("no longer leading"),
            }
        }
    }

    /// Frees the Lease if it is ours, so that the next leader need not wait for it to run out.
    pub async fn resign(&self) {
        let release = async {
            // A renewal that was under way may still land, and make the first try conflict.
            loop {
                let Some(mut lease) = self.leases.get_opt(NAME).await? else { return Ok(()) };
                let spec = lease.spec.get_or_insert_default();
                if spec.holder_identity.take().as_ref() != Some(&self.identity) {
                    return Ok(());
                }
                match self.leases.replace(NAME, &post_params(), &lease).await {
                    Err(kube::Error::Api(status)) if status.is_conflict() => {}
                    result => return result.map(drop),
                }
            }
        };
        if !matches!(timeout(CALL_DEADLINE, release).await, Ok(Ok(()))) {
            tracing::warn!("cannot release the Lease; it will run out");
        }
    }

    /// Whether we hold the Lease now, if that could be found out.
    async fn attempt(&self, sighting: &mut Sighting) -> Option<bool> {
        match timeout(CALL_DEADLINE, self.claim(sighting)).await {
            Ok(Ok(is_ours)) => return Some(is_ours),
            Ok(Err(kube::Error::Api(status))) if status.code == 409 => {}
            Ok(Err(error)) => tracing::warn!(%error, "cannot claim the Lease"),
            Err(_) => tracing::warn!("cannot claim the Lease: no answer"),
        }
        None
    }

    async fn claim(&self, sighting: &mut Sighting) -> kube::Result<bool> {
        let mut lease = self.leases.get_opt(NAME).await?.unwrap_or_default();
        let spec = lease.spec.get_or_insert_default();
        let now = Some(MicroTime(Timestamp::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            if !is_free(spec, sighting) {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(DURATION_SECONDS.into());
        match lease.metadata.name.replace(NAME.into()) {
            Some(_) => self.leases.replace(NAME, &post_params(), &lease).await?,
            None => self.leases.create(&post_params(), &lease).await?,
        };
        Ok(true)
    }
}

fn is_free(spec: &LeaseSpec, sighting: &mut Sighting) -> bool {
    sighting.take_if(|(seen, _)| seen != spec);
    let (_, since) = sighting.get_or_insert_with(|| (spec.clone(), Instant::now()));
    let seconds = spec.lease_duration_seconds.unwrap_or(DURATION_SECONDS.into());
    spec.holder_identity.as_deref().is_none_or(str::is_empty)
        || since.elapsed() >= Duration::from_secs(seconds.unsigned_abs().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_lease_is_free_once_it_has_not_changed_for_its_duration() {
        let renewed_at = |second| LeaseSpec {
            holder_identity: Some("other".into()),
            renew_time: Some(MicroTime(Timestamp::from_second(second).unwrap())),
            ..LeaseSpec::default()
        };
        let mut sighting = None;
        for (wait, spec, expected) in [
            (0, renewed_at(1), false),
            (14, renewed_at(2), false),
            (14, renewed_at(2), false),
            (1, renewed_at(2), true),
            (0, LeaseSpec::default(), true),
        ] {
            sleep(Duration::from_secs(wait)).await;
            assert_eq!(is_free(&spec, &mut sighting), expected);
        }
    }
}
