//! Certificates that someone else issues, read from files.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;

use super::certificate::Certificate;
use super::identity::{Identity, ServingPair};

/// Polling sees every way of replacing a file, kubelet's swap of a symbolic link among them.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Presents the pair in these files, and each good pair that replaces it. The first must be good.
pub fn follow(certificate: PathBuf, key: PathBuf, identity: Arc<Identity>) -> anyhow::Result<()> {
    identity.present(&read_pair(&certificate, &key)?);
    // A thread of its own, so that a stalled volume holds up no review.
    std::thread::Builder::new().name("certificate-files".into()).spawn(move || {
        let mut reported = None;
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let outcome = read_pair(&certificate, &key).map(|pair| identity.present(&pair));
            let problem = outcome.err().map(|error| format!("{error:#}"));
            if let Some(error) = problem.as_ref().filter(|_| problem != reported) {
                tracing::warn!(%error, "keeping the last good certificate");
            }
            reported = problem;
        }
    })?;
    Ok(())
}

/// Lets in only clients with a certificate from one of the CAs in this file.
pub fn client_verifier(path: &Path) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let build = || {
        let mut roots = RootCertStore::empty();
        for ca in Certificate::parse_all(&fs::read(path)?)? {
            roots.add(ca.der)?;
        }
        anyhow::Ok(
            WebPkiClientVerifier::builder_with_provider(roots.into(), super::crypto()).build()?,
        )
    };
    build().with_context(|| format!("cannot use the client CA {}", path.display()))
}

fn read_pair(certificate: &Path, key: &Path) -> anyhow::Result<ServingPair> {
    let chain = read_chain(certificate)
        .with_context(|| format!("cannot use the certificate {}", certificate.display()))?;
    let read = || ServingPair::new(chain, &fs::read(key)?);
    read().with_context(|| {
        format!("cannot use the key {} for {}", key.display(), certificate.display())
    })
}

fn read_chain(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    let chain = Certificate::parse_all(&fs::read(path)?)?;
    if let Some(leaf) = chain.first() {
        ensure!(leaf.expires > Timestamp::now(), "it expired at {}", leaf.expires);
    }
    Ok(chain)
}
