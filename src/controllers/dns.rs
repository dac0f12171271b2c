//! Resolves the names that clusters are reached by.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::RecordType;

use crate::k3k::{Family, is_dialable};
use crate::settings;

const DEADLINE: Duration = Duration::from_secs(5);
/// A tenant's zone sets the TTL, and each expiry costs a pass.
const SHORTEST_TTL: Duration = Duration::from_secs(5);

/// `None` if the system has no resolver configuration, which matters only once a name is used.
pub struct Dns(Option<TokioResolver>);

pub struct Answer {
    /// Never empty, and only addresses that another machine could dial.
    pub ips: BTreeSet<IpAddr>,
    pub valid_for: Duration,
}

/// Reads as the end of a sentence that starts with the name.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum LookupError {
    #[error("has no {0} address that a worker could dial")]
    NoAddress(Family),
    #[error("cannot be looked up: the DNS server fails or does not answer")]
    Failed,
    #[error("cannot be looked up: there is no resolver; set dns.servers")]
    NoResolver,
}

impl Dns {
    pub fn new(settings: &settings::Dns) -> Self {
        let servers = settings.servers.iter().map(|server| {
            let mut config = NameServerConfig::udp_and_tcp(server.0.ip());
            config.connections.iter_mut().for_each(|connection| connection.port = server.0.port());
            config
        });
        let builder = match settings.servers.is_empty() {
            true => TokioResolver::builder_tokio().ok(),
            false => Some(TokioResolver::builder_with_config(
                ResolverConfig::from_name_servers(servers.collect()),
                TokioRuntimeProvider::default(),
            )),
        };
        Self(builder.and_then(|mut builder| {
            let options = builder.options_mut();
            options.negative_max_ttl = Some(SHORTEST_TTL);
            if !settings.servers.is_empty() {
                options.use_hosts_file = ResolveHosts::Never;
            }
            builder.build().ok()
        }))
    }

    pub async fn lookup(&self, name: &str, family: Family) -> Result<Answer, LookupError> {
        let resolver = self.0.as_ref().ok_or(LookupError::NoResolver)?;
        let kind = if family == Family::V4 { RecordType::A } else { RecordType::AAAA };
        // The final dot keeps our pod's search path out of it: a worker does not have that path.
        let lookup = resolver.lookup(format!("{name}."), kind);
        let lookup = match tokio::time::timeout(DEADLINE, lookup).await {
            Ok(Ok(lookup)) => lookup,
            Ok(Err(error)) if error.is_no_records_found() => {
                return Err(LookupError::NoAddress(family));
            }
            Ok(Err(_)) | Err(_) => return Err(LookupError::Failed),
        };
        let ips = lookup.answers().iter().filter_map(|record| record.data.ip_addr());
        let ips: BTreeSet<_> =
            ips.filter(|ip| is_dialable(*ip) && Family::of(ip.to_canonical()) == family).collect();
        if ips.is_empty() {
            return Err(LookupError::NoAddress(family));
        }
        let valid_for = lookup.valid_until().saturating_duration_since(Instant::now());
        Ok(Answer { ips, valid_for: valid_for.max(SHORTEST_TTL) })
    }
}
