//! The guest's `default/kubernetes`. Older K3s agents read the Endpoints, newer ones the slice.

use std::collections::BTreeSet;
use std::net::IpAddr;

use k8s_openapi::api::core::v1::{EndpointAddress, EndpointPort, EndpointSubset, Endpoints};
use k8s_openapi::api::discovery::v1::{self as discovery, EndpointConditions, EndpointSlice};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::controllers::apply::{Object, delete, post_params};
use crate::k3k::Family;

pub const NAME: &str = "kubernetes";
pub const NAMESPACE: &str = "default";
pub const SLICES: &str = "kubernetes.io/service-name=kubernetes";
const SERVICE_LABEL: &str = "kubernetes.io/service-name";
const SKIP_MIRROR: &str = "endpointslice.kubernetes.io/skip-mirror";
/// kube-proxy matches it against the Service's port.
const PORT_NAME: &str = "https";
const ATTEMPTS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub struct Publication {
    /// Not empty, and all of `family`.
    pub ips: BTreeSet<IpAddr>,
    pub port: u16,
    pub family: Family,
    /// The family of the one address that k3k writes, if that is known.
    pub k3k_family: Option<Family>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Outcome {
    Unchanged,
    Written,
    /// A slice's family is immutable, and k3k fails for good on one of another than its own.
    FamilyMismatch,
}

impl Publication {
    pub async fn write(&self, guest: &Client) -> kube::Result<Outcome> {
        // k3k writes the two objects one after the other, so it may be under way.
        for _ in 1..ATTEMPTS {
            match self.write_once(guest).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {}
                outcome => return outcome,
            }
        }
        self.write_once(guest).await
    }

    async fn write_once(&self, guest: &Client) -> kube::Result<Outcome> {
        if self.k3k_family.is_some_and(|family| family != self.family) {
            return Ok(Outcome::FamilyMismatch);
        }
        let slices = Api::<EndpointSlice>::namespaced(guest.clone(), NAMESPACE);
        let mut others = slices.list(&ListParams::default().labels(SLICES)).await?.items;
        let mut slice = match others.iter().position(|slice| slice.name_any() == NAME) {
            Some(index) => Some(others.remove(index)),
            None => slices.get_opt(NAME).await?,
        };
        if let Some(foreign) = slice.take_if(|slice| slice.address_type != self.family.to_string())
        {
            if self.k3k_family.is_none() {
                return Ok(Outcome::FamilyMismatch);
            }
            delete(&slices, &foreign).await?;
        }
        // The Endpoints go first: until they skip mirroring, a mirrored slice would come back.
        let api = Api::<Endpoints>::namespaced(guest.clone(), NAMESPACE);
        let mut has_written = put(&api, self.endpoints(api.get_opt(NAME).await?)).await?;
        has_written |= put(&slices, self.slice(slice)).await?;
        // An agent takes each slice for the whole list, so two would overwrite each other.
        for other in others.iter().filter(|other| other.metadata.deletion_timestamp.is_none()) {
            delete(&slices, other).await?;
            has_written = true;
        }
        Ok(if has_written { Outcome::Written } else { Outcome::Unchanged })
    }

    /// `live` as it should be, or `None` if it is so already.
    pub fn endpoints(&self, live: Option<Endpoints>) -> Option<Endpoints> {
        let address = |ip: &IpAddr| EndpointAddress { ip: ip.to_string(), ..Default::default() };
        let mut wanted = live.clone().unwrap_or_default();
        wanted.metadata.name = Some(NAME.into());
        wanted.labels_mut().insert(SKIP_MIRROR.into(), "true".into());
        wanted.subsets = Some(vec![EndpointSubset {
            addresses: Some(self.ips.iter().map(address).collect()),
            not_ready_addresses: None,
            ports: Some(vec![EndpointPort {
                name: Some(PORT_NAME.into()),
                port: self.port.into(),
                protocol: Some("TCP".into()),
                app_protocol: None,
            }]),
        }]);
        let sorted = live.map(|mut live| {
            // Some API servers store the addresses in an order of their own.
            let lists = live.subsets.iter_mut().flatten().filter_map(|set| set.addresses.as_mut());
            lists.for_each(|list| list.sort_by_key(|address| address.ip.parse::<IpAddr>().ok()));
            live
        });
        Some(wanted).filter(|wanted| Some(wanted) != sorted.as_ref())
    }

    /// `live` as it should be, or `None` if it is so already.
    pub fn slice(&self, live: Option<EndpointSlice>) -> Option<EndpointSlice> {
        let endpoint = |ip: &IpAddr| discovery::Endpoint {
            addresses: vec![ip.to_string()],
            conditions: Some(EndpointConditions { ready: Some(true), ..Default::default() }),
            ..Default::default()
        };
        let mut wanted = live.clone().unwrap_or_default();
        wanted.metadata.name = Some(NAME.into());
        wanted.labels_mut().insert(SERVICE_LABEL.into(), NAME.into());
        wanted.address_type = self.family.to_string();
        wanted.endpoints = self.ips.iter().map(endpoint).collect();
        wanted.ports = Some(vec![discovery::EndpointPort {
            name: Some(PORT_NAME.into()),
            port: Some(self.port.into()),
            protocol: Some("TCP".into()),
            app_protocol: None,
        }]);
        let spelled_out = live.map(|mut live| {
            // k3k leaves `ready` unset, which means the same and is not worth a write.
            for endpoint in &mut live.endpoints {
                endpoint.conditions.get_or_insert_default().ready.get_or_insert(true);
            }
            live
        });
        Some(wanted).filter(|wanted| Some(wanted) != spelled_out.as_ref())
    }
}

/// Creates or replaces the object if there is one to write, and returns whether there was.
async fn put<K: Object>(api: &Api<K>, object: Option<K>) -> kube::Result<bool> {
    let Some(object) = object else { return Ok(false) };
    match object.resource_version() {
        Some(_) => api.replace(NAME, &post_params(), &object).await?,
        None => api.create(&post_params(), &object).await?,
    };
    Ok(true)
}
