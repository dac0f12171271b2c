//! What the certificate Secret should hold, and when a replica may serve it. No I/O and no clock.
//!
//! A new CA and its serving pair enter the Secret together, with the CAs before it kept in the
//! bundle. Each replica goes on with its old pair until the API servers have had time to learn of
//! the new CA, and the old CAs leave the bundle long after that.

use std::collections::BTreeMap;

use anyhow::Context;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;

use super::certificate::Certificate;
use super::identity::ServingPair;
use super::issue::{self, Pair};

const CA_LIFETIME: SignedDuration = days(3650);
/// Longer than a serving certificate lives, so that none outlives its CA.
const CA_RENEWAL_LEAD: SignedDuration = days(400);
const SERVING_LIFETIME: SignedDuration = days(365);
const SERVING_RENEWAL_LEAD: SignedDuration = days(90);
/// From publishing a CA to relying on it. API servers learn of it through a watch.
const SETTLING_TIME: SignedDuration = SignedDuration::from_secs(10);
/// From publishing a CA to withdrawing the ones before it.
const OVERLAP: SignedDuration = SignedDuration::from_hours(1);

const fn days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

pub type SecretData = BTreeMap<String, ByteString>;

/// The content of a sound Secret.
pub struct Keys {
    ca: Authority,
    /// Earlier CAs, whose certificates a replica may still be serving.
    retiring: Vec<Certificate>,
    serving: Serving,
}

struct Authority {
    certificate: Certificate,
    pem: Pair,
}

struct Serving {
    pair: ServingPair,
    pem: Pair,
}

impl Keys {
    pub fn bundle(&self) -> String {
        self.trusted().map(Certificate::pem).collect()
    }

    pub fn secret_data(&self) -> SecretData {
        let entries = [
            ("ca.crt", self.bundle()),
            ("ca.key", self.ca.pem.key.clone()),
            ("tls.crt", self.serving.pem.certificate.clone()),
            ("tls.key", self.serving.pem.key.clone()),
        ];
        entries.map(|(name, pem)| (name.to_owned(), ByteString(pem.into_bytes()))).into()
    }

    fn trusted(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(&self.ca.certificate).chain(&self.retiring)
    }
}

/// What one replica remembers from pass to pass.
#[derive(Default)]
pub struct Replica {
    /// The pair in use, and the CA that signed it.
    serving: Option<(ServingPair, Certificate)>,
    /// The newest CA, and when we first saw it in the webhook configurations.
    published: Option<(Certificate, Timestamp)>,
}

impl Replica {
    /// Keeps what is sound in `stored`, and replaces what is missing, damaged or due. `trusted` are
    /// the CAs in the webhook configurations, and `names` those that the API server dials.
    pub fn renew(
        &self,
        stored: &SecretData,
        trusted: Vec<Certificate>,
        names: &[String],
        now: Timestamp,
    ) -> anyhow::Result<Keys> {
        let text = |name: &str| {
            stored.get(name).map(|pem| String::from_utf8_lossy(&pem.0).into()).unwrap_or_default()
        };
        let stored_ca = Pair { certificate: text("ca.crt"), key: text("ca.key") };
        let mut earlier =
            Certificate::parse_all(stored_ca.certificate.as_bytes()).unwrap_or_default();

        let ca = match Authority::parse(stored_ca).ok().filter(|ca| ca.is_sound(now)) {
            Some(ca) => ca,
            None => {
                // The Secret may be gone, while replicas still serve what it held.
                earlier.extend(trusted);
                earlier.extend(self.serving.iter().map(|(_, ca)| ca.clone()));
                Authority::parse(issue::authority(now, CA_LIFETIME)?)?
            }
        };

        let mut retiring = Vec::new();
        if self.published_for(&ca.certificate, now) < OVERLAP {
            for old in earlier {
                if old.expires > now && old != ca.certificate && !retiring.contains(&old) {
                    retiring.push(old);
                }
            }
        }

        let serving = Serving::parse(Pair { certificate: text("tls.crt"), key: text("tls.key") });
        let serving = match serving.ok().filter(|serving| serving.is_sound(names, &ca, now)) {
            Some(serving) => serving,
            None => ca.sign(names, now)?,
        };
        Ok(Keys { ca, retiring, serving })
    }

    /// The pair to serve, given that `keys` are stored and their bundle is published.
    pub fn choose(&mut self, keys: &Keys, names: &[String], now: Timestamp) -> &ServingPair {
        let newest = &keys.ca.certificate;
        if self.published.as_ref().is_none_or(|(ca, _)| ca != newest) {
            self.published = Some((newest.clone(), now));
        }
        let is_settling = self.published_for(newest, now) < SETTLING_TIME;
        let kept = self.serving.take().filter(|(pair, ca)| {
            is_settling && keys.retiring.contains(ca) && pair.leaf.serves(names, ca, now)
        });
        let chosen = kept.unwrap_or_else(|| (keys.serving.pair.clone(), newest.clone()));
        &self.serving.insert(chosen).0
    }

    /// How long until the passing of time alone calls for a change.
    pub fn time_to_next_step(&self, keys: &Keys, now: Timestamp) -> SignedDuration {
        let published_for = self.published_for(&keys.ca.certificate, now);
        let steps = [
            now.duration_until(keys.ca.certificate.expires) - CA_RENEWAL_LEAD,
            now.duration_until(keys.serving.pair.leaf.expires) - SERVING_RENEWAL_LEAD,
            SETTLING_TIME - published_for,
            OVERLAP - published_for,
        ];
        steps.into_iter().filter(SignedDuration::is_positive).min().unwrap_or_default()
    }

    fn published_for(&self, ca: &Certificate, now: Timestamp) -> SignedDuration {
        let published = self.published.as_ref().filter(|(published, _)| published == ca);
        published.map(|(_, since)| now.duration_since(*since)).unwrap_or_default()
    }
}

impl Authority {
    fn parse(pem: Pair) -> anyhow::Result<Self> {
        Ok(Self { certificate: Certificate::parse(pem.certificate.as_bytes())?, pem })
    }

    /// A trial signature finds a key that is damaged or belongs to another CA.
    fn is_sound(&self, now: Timestamp) -> bool {
        let names = [crate::NAME.to_owned()];
        now.duration_until(self.certificate.expires) > CA_RENEWAL_LEAD
            && self.sign(&names, now).is_ok_and(|trial| trial.is_sound(&names, self, now))
    }

    fn sign(&self, names: &[String], now: Timestamp) -> anyhow::Result<Serving> {
        issue::serving(&self.pem, names.to_vec(), now, SERVING_LIFETIME)
            .and_then(Serving::parse)
            .context("cannot issue a serving certificate")
    }
}

impl Serving {
    fn parse(pem: Pair) -> anyhow::Result<Self> {
        let chain = Certificate::parse_all(pem.certificate.as_bytes())?;
        Ok(Self { pair: ServingPair::new(chain, pem.key.as_bytes())?, pem })
    }

    fn is_sound(&self, names: &[String], ca: &Authority, now: Timestamp) -> bool {
        now.duration_until(self.pair.leaf.expires) > SERVING_RENEWAL_LEAD
            && self.pair.leaf.serves(names, &ca.certificate, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A Secret, the published bundle, a clock and two replicas.
    struct World {
        stored: SecretData,
        bundle: Vec<Certificate>,
        names: Vec<String>,
        now: Timestamp,
        replicas: [Replica; 2],
    }

    impl World {
        fn new() -> Self {
            let mut world = Self {
                stored: SecretData::new(),
                bundle: Vec::new(),
                names: vec!["k3k-gate.system.svc".into()],
                now: "2030-01-01T00:00:00Z".parse().unwrap(),
                replicas: Default::default(),
            };
            world.pass();
            world
        }

        /// Runs each replica once, checking after each that both are trusted. Returns the next wait.
        fn pass(&mut self) -> SignedDuration {
            let mut wait = SignedDuration::ZERO;
            for index in 0..2 {
                let (replica, names) = (&mut self.replicas[index], &self.names);
                let keys = replica.renew(&self.stored, self.bundle.clone(), names, self.now);
                let keys = keys.unwrap();
                self.stored = keys.secret_data();
                self.bundle = keys.trusted().cloned().collect();
                replica.choose(&keys, names, self.now);
                wait = replica.time_to_next_step(&keys, self.now);
                for (pair, _) in self.replicas.iter().filter_map(|other| other.serving.as_ref()) {
                    assert!(self.bundle.iter().any(|ca| pair.leaf.serves(&[], ca, self.now)));
                }
            }
            wait
        }

        fn served(&self) -> Certificate {
            self.replicas[1].serving.as_ref().unwrap().0.leaf.clone()
        }
    }

    #[test]
    fn a_sound_secret_is_left_alone() {
        let mut world = World::new();
        let before = world.stored.clone();
        world.now += days(274);
        world.pass();
        assert!(world.stored == before);
    }

    #[test]
    fn what_is_served_stays_trusted_for_thirty_years() {
        let mut world = World::new();
        let end = world.now + days(30 * 365);
        let mut signers = Vec::new();
        while world.now < end {
            let wait = world.pass();
            assert!(wait.is_positive());
            world.now += wait;
            assert!(world.now.duration_until(world.served().expires) >= days(89));
            signers.push(world.bundle[0].clone());
        }
        signers.dedup();
        assert_eq!(signers.len(), 4);
    }

    #[test]
    fn a_new_ca_is_published_before_it_is_used_and_the_old_one_is_withdrawn_later() {
        let mut world = World::new();
        let old = world.served();
        world.stored.clear();
        assert_eq!(world.pass(), SETTLING_TIME);
        assert_eq!((world.served(), world.bundle.len()), (old.clone(), 2));

        world.now += SETTLING_TIME;
        assert_eq!(world.pass(), OVERLAP - SETTLING_TIME);
        assert_ne!(world.served(), old);
        assert_eq!(world.bundle.len(), 2);

        world.now += OVERLAP;
        world.pass();
        assert_eq!(world.bundle.len(), 1);
    }

    #[test]
    fn damage_to_any_entry_heals_and_keeps_the_ca_if_it_can() {
        let stranger = World::new().stored;
        for entry in ["ca.crt", "ca.key", "tls.crt", "tls.key"] {
            for damage in [Vec::new(), vec![0xff; 9], stranger[entry].0.clone()] {
                let mut world = World::new();
                let ca = world.bundle[0].clone();
                world.stored.insert(entry.into(), ByteString(damage.clone()));
                world.pass();
                assert!(world.stored[entry].0 != damage, "{entry}");
                assert_eq!(world.bundle[0] == ca, entry.starts_with("tls"), "{entry}");
            }
        }
    }

    #[test]
    fn a_new_name_is_served_at_once() {
        let mut world = World::new();
        world.names.push("192.0.2.1".into());
        world.pass();
        assert!(world.served().serves(&world.names, &world.bundle[0], world.now));
    }
}
