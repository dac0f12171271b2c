//! The pair that the server presents, which can change under open connections.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Registry, Unit};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::certificate::Certificate;

/// A certificate chain with the key that belongs to it.
#[derive(Clone)]
pub struct ServingPair {
    pub leaf: Certificate,
    key: Arc<CertifiedKey>,
}

impl ServingPair {
    /// Any error is about the key, and none repeats its content.
    pub fn new(chain: Vec<Certificate>, key_pem: &[u8]) -> anyhow::Result<Self> {
        let key = PrivateKeyDer::from_pem_slice(key_pem)
            .ok()
            .context("it holds no unencrypted PEM private key")?;
        let leaf = chain.first().context("it has no certificate")?.clone();
        let chain = chain.into_iter().map(|certificate| certificate.der).collect();
        match CertifiedKey::from_der(chain, key, &super::crypto()) {
            Ok(key) => Ok(Self { leaf, key: Arc::new(key) }),
            Err(rustls::Error::InconsistentKeys(_)) => Err(anyhow!("they are not a pair")),
            Err(error) => Err(error.into()),
        }
    }
}

/// Handshakes fail until the first pair is presented.
#[derive(Debug, Default)]
pub struct Identity {
    key: ArcSwapOption<CertifiedKey>,
    expiry: Gauge,
}

impl Identity {
    pub fn new(metrics: &mut Registry) -> Arc<Self> {
        let identity = Self::default();
        metrics.register_with_unit(
            "certificate_expiry_timestamp",
            "When the certificate being served expires, or 0 while there is none",
            Unit::Seconds,
            identity.expiry.clone(),
        );
        Arc::new(identity)
    }

    /// Uses `pair` for every handshake from now on.
    pub(super) fn present(&self, pair: &ServingPair) {
        let previous = self.key.swap(Some(Arc::clone(&pair.key)));
        if previous.is_none_or(|previous| previous.cert != pair.key.cert) {
            self.expiry.set(pair.leaf.expires.as_second());
            tracing::info!(expires = %pair.leaf.expires, "serving a new certificate");
        }
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.key.load_full()
    }
}
