//! `EndpointsPublished`: which addresses the guest is told that its servers have.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use jiff::Timestamp;
use kube::api::Patch;
use kube::runtime::reflector::ObjectRef;
use serde_json::json;

use super::keeper::Keeper;
use super::publication::{Outcome, Publication};
use super::{Hcp, listed, per_server, require_sans};
use crate::controllers::Context;
use crate::controllers::apply::patch_params;
use crate::controllers::dns::LookupError;
use crate::controllers::endpoint::{Endpoint, Route, balancer_hosts};
use crate::controllers::queue::Next;
use crate::controllers::status::{Failure, Note};
use crate::controllers::stored::StoredCluster;
use crate::guest::Guest;
use crate::k3k::annotations::{DEFAULTED, Defaulted, TLS_SANS};
use crate::k3k::{Cluster, Family};

const FAMILY_MISMATCH: &str = "AddressFamilyMismatch";
const INGRESS_LIMIT: &str = "K3s agents send no SNI, so an Ingress that routes by it does not \
                             work for them; prefer spec.expose.nodePort or loadBalancer";

/// What one pass leaves to the next. Losing it loses nothing that is published.
#[derive(Default)]
pub struct Memory {
    keeper: Option<Keeper>,
    last_resolved: Option<(String, BTreeSet<IpAddr>)>,
}

impl Hcp {
    pub(super) async fn publish(
        &self,
        cluster: &StoredCluster,
        endpoint: &Endpoint,
        guest: &Arc<Guest>,
        memory: &mut Memory,
        next: &mut Next,
    ) -> Result<Note, Failure> {
        let context = &*self.context;
        let mut caveats = Vec::new();
        let port = cluster.per_server_port().filter(|_| endpoint.route == Route::NodePort);
        let per_server = match port {
            Some(port) => {
                let (ips, gaps) = self.per_server_addresses(cluster, guest, port).await?;
                caveats.extend(gaps);
                (!ips.is_empty()).then_some((ips, port))
            }
            None => None,
        };
        let (ips, published_port) = match per_server {
            Some(per_server) => per_server,
            None => {
                let resolved = resolve(context, cluster, endpoint, memory, next).await;
                let (ips, stale) = resolved.inspect_err(|_| memory.keeper = None)?;
                caveats.extend(stale);
                (ips, endpoint.port)
            }
        };
        if !caveats.is_empty() {
            next.retry();
        }
        if endpoint.route == Route::Ingress {
            caveats.push(Note::new("PublishedThroughIngress", INGRESS_LIMIT));
        }

        self.write(cluster, endpoint, self.keeper(cluster, guest, memory), &ips, published_port)
            .await?;
        if port.is_none() {
            per_server::remove_service(context, cluster).await?;
        }
        require_sans(cluster, guest, ips.iter().map(ToString::to_string))?;
        let mut message = format!("published {} on port {published_port}", listed(&ips));
        message.extend(caveats.iter().map(|caveat| format!("; {}", caveat.message)));
        Ok(Note::new(caveats.first().map_or("Published", |caveat| caveat.reason), message))
    }

    async fn write(
        &self,
        cluster: &Cluster,
        endpoint: &Endpoint,
        keeper: &Keeper,
        ips: &BTreeSet<IpAddr>,
        port: u16,
    ) -> Result<(), Failure> {
        let family = cluster.primary_family();
        let k3k_host = k3k_host(&self.context, cluster, endpoint);
        let publish = async |k3k_family| {
            let publication = Publication { ips: ips.clone(), port, family, k3k_family };
            let outcome = keeper.publish(publication).await.map_err(Failure::in_guest)?;
            Ok::<_, Failure>(outcome != Outcome::FamilyMismatch)
        };
        let k3k_family = k3k_host.parse().ok().map(|ip: IpAddr| Family::of(ip.to_canonical()));
        if publish(k3k_family).await? {
            return Ok(());
        }
        // k3k takes a name's first address, so its family is certain only if there is no other.
        let other = if family == Family::V4 { Family::V6 } else { Family::V4 };
        if k3k_family.is_none()
            && self.context.dns.lookup(&k3k_host, other).await.err()
                == Some(LookupError::NoAddress(other))
            && publish(Some(family)).await?
        {
            return Ok(());
        }
        let message = format!(
            "the guest's kubernetes Service is {family}, but k3k publishes an {other} address for \
             {k3k_host}, and fails on a slice of another family; put an {family} address first in \
             spec.tlsSANs"
        );
        Err(Failure::problem(FAMILY_MISMATCH, message))
    }

    fn keeper<'a>(
        &self,
        cluster: &StoredCluster,
        guest: &Arc<Guest>,
        memory: &'a mut Memory,
    ) -> &'a Keeper {
        memory.keeper.take_if(|keeper| !keeper.watches(guest));
        memory.keeper.get_or_insert_with(|| {
            let (wake, cluster) = (self.wake.clone(), ObjectRef::from_obj(cluster));
            let repairs = self.context.metrics.repairs.clone();
            Keeper::start(Arc::clone(guest), repairs, move || drop(wake.send(cluster.clone())))
        })
    }
}

/// The endpoint's IPs, and a caveat if they are from an earlier look-up.
async fn resolve(
    context: &Context,
    cluster: &Cluster,
    endpoint: &Endpoint,
    memory: &mut Memory,
    next: &mut Next,
) -> Result<(BTreeSet<IpAddr>, Option<Note>), Failure> {
    let family = cluster.primary_family();
    let Some(name) = endpoint.name() else {
        if endpoint.ips.is_empty() {
            let message = format!(
                "the guest's kubernetes Service is {family}, and {} is not; give the cluster an \
                 {family} address, first in spec.tlsSANs",
                endpoint.host
            );
            return Err(Failure::problem(FAMILY_MISMATCH, message));
        }
        return Ok((endpoint.ips.clone(), None));
    };
    match (context.dns.lookup(name, family).await, &memory.last_resolved) {
        (Ok(answer), _) => {
            next.by(Timestamp::now().checked_add(answer.valid_for).unwrap_or(Timestamp::MAX));
            memory.last_resolved = Some((name.into(), answer.ips.clone()));
            Ok((answer.ips, None))
        }
        (Err(error), Some((resolved, ips))) if resolved == name => {
            let message = format!("these are the last good addresses, because {name} {error}");
            Ok((ips.clone(), Some(Note::new("StaleAddresses", message))))
        }
        (Err(error), _) => Err(Failure::problem(
            "NameNotResolved",
            format!("{name} {error}; correct its DNS record, or put an IP first in spec.tlsSANs"),
        )),
    }
}

/// The host whose first address k3k publishes.
fn k3k_host(context: &Context, cluster: &Cluster, endpoint: &Endpoint) -> String {
    let sans = &cluster.spec.tls_sans;
    let is_loopback = |san: &&String| {
        *san == "localhost" || san.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    };
    let host = match endpoint.route {
        Route::NodePort => sans.iter().find(|san| !is_loopback(san)).cloned(),
        Route::LoadBalancer => {
            let first = balancer_addresses(context, cluster).into_iter().next();
            first.filter(|host| sans.contains(host)).or(sans.first().cloned())
        }
        Route::Ingress => None,
    };
    host.unwrap_or_else(|| endpoint.host.clone())
}

fn balancer_addresses(context: &Context, cluster: &Cluster) -> Vec<String> {
    let service = context.service(cluster);
    service
        .iter()
        .flat_map(|service| balancer_hosts(service))
        .map(|host| host.to_string())
        .collect()
}

/// Admission cannot know a load balancer's address, so this default is applied here. SANs that
/// the user chose are never added to.
pub async fn default_sans(
    context: &Context,
    cluster: &Cluster,
    endpoint: &Endpoint,
) -> Result<(), Failure> {
    let mut sans = cluster.spec.tls_sans.clone();
    if endpoint.route != Route::LoadBalancer || !(sans.is_empty() || cluster.has_defaulted_sans()) {
        return Ok(());
    }
    for address in balancer_addresses(context, cluster) {
        if !sans.contains(&address) {
            sans.push(address);
        }
    }
    if sans == cluster.spec.tls_sans {
        return Ok(());
    }
    let mut defaulted = Defaulted::of(cluster);
    defaulted.0.insert(TLS_SANS.into(), json!(sans));
    let patch = Patch::Merge(json!({
        "metadata": {
            "resourceVersion": cluster.metadata.resource_version,
            "annotations": {DEFAULTED: defaulted.to_annotation()},
        },
        "spec": {"tlsSANs": sans},
    }));
    let clusters = context.api::<StoredCluster>(cluster.namespace());
    match clusters.patch(cluster.name(), &patch_params(), &patch).await {
        // The newer Cluster has a pass of its own coming.
        Err(kube::Error::Api(status)) if status.is_conflict() => Ok(()),
        result => Ok(result.map(drop)?),
    }
}
