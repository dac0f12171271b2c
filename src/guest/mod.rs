//! Safe clients for guest API servers.

mod client;
pub mod deadline;
mod kubeconfig;
pub mod tokens;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use client::Guest;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kubeconfig::{Kubeconfig, Refusal};

use crate::k3k::{Cluster, names};
use crate::settings::GuestAddress;

const KUBECONFIG_KEY: &str = "kubeconfig.yaml";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("k3k has not made {0} yet")]
    NotProvisioned(String),
    #[error("Secret {0} {1}; delete it, and k3k writes it again on its next pass")]
    Kubeconfig(String, Refusal),
    #[error("a call to the guest's API server failed: {}", deadline::brief(.0))]
    Call(kube::Error),
    #[error("cannot read the guest's kubeconfig")]
    Host(#[source] kube::Error),
    #[error("the system has no randomness for a token")]
    NoRandomness,
}

/// One client per Cluster, of any mode.
pub struct Guests {
    host: kube::Client,
    address: GuestAddress,
    by_uid: Mutex<HashMap<String, Arc<Guest>>>,
}

impl Guests {
    pub fn new(host: kube::Client, address: GuestAddress) -> Self {
        Self { host, address, by_uid: Mutex::default() }
    }

    /// The guest, once its `/readyz` passes. `service` is its address on the host's network.
    pub async fn ready(
        &self,
        cluster: &Cluster,
        service: Option<SocketAddr>,
    ) -> Result<Arc<Guest>, Error> {
        let secret = names::derived(cluster.name(), names::KUBECONFIG);
        let refused = |refusal| Error::Kubeconfig(secret.clone(), refusal);
        let mut kubeconfig =
            Kubeconfig::parse(&self.read(cluster, &secret).await?).map_err(refused)?;
        if self.address == GuestAddress::Service {
            let name = names::derived(cluster.name(), names::SERVICE);
            let service = service.ok_or(Error::NotProvisioned(format!("Service {name}")))?;
            kubeconfig.server = format!("https://{service}");
        }
        let guest = self.client_for(cluster, &kubeconfig).map_err(refused)?;
        let Err(error) = guest.check_ready().await else {
            return Ok(guest);
        };
        let renewed = self.client_for(cluster, &kubeconfig).map_err(refused)?;
        if Arc::ptr_eq(&guest, &renewed) {
            return Err(Error::Call(error));
        }
        renewed.check_ready().await.map_err(Error::Call)?;
        Ok(renewed)
    }

    /// Closes the connections of Clusters that are gone.
    pub fn retain(&self, exists: impl Fn(&str) -> bool) {
        self.clients().retain(|uid, _| exists(uid));
    }

    async fn read(&self, cluster: &Cluster, name: &str) -> Result<Vec<u8>, Error> {
        let secrets = Api::<Secret>::namespaced(self.host.clone(), cluster.namespace());
        let secret = secrets.get_opt(name).await.map_err(Error::Host)?;
        let secret = secret.ok_or_else(|| Error::NotProvisioned(format!("Secret {name}")))?;
        let file = secret.data.and_then(|mut data| data.remove(KUBECONFIG_KEY));
        Ok(file.ok_or_else(|| Error::Kubeconfig(name.into(), Refusal::Lacks(KUBECONFIG_KEY)))?.0)
    }

    /// k3k issues new credentials on each of its passes, so ours are kept until they fail.
    fn client_for(&self, cluster: &Cluster, latest: &Kubeconfig) -> Result<Arc<Guest>, Refusal> {
        let uid = cluster.metadata.uid.clone().unwrap_or_default();
        let will_do = |guest: &&Arc<Guest>| {
            let ours = &guest.kubeconfig;
            (&ours.server, &ours.ca) == (&latest.server, &latest.ca)
                && (ours.credentials == latest.credentials || !guest.has_failed())
        };
        if let Some(guest) = self.clients().get(&uid).filter(will_do) {
            return Ok(Arc::clone(guest));
        }
        let guest = Arc::new(Guest::new(latest.clone())?);
        self.clients().insert(uid, Arc::clone(&guest));
        Ok(guest)
    }

    fn clients(&self) -> MutexGuard<'_, HashMap<String, Arc<Guest>>> {
        self.by_uid.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
