//! The little that we need to know about an X.509 certificate.

use anyhow::{Context, ensure};
use base64::prelude::*;
use jiff::Timestamp;
use rustls::RootCertStore;
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;

const PEM_LINE_BYTES: usize = 48;

#[derive(Clone, Debug, PartialEq)]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub starts: Timestamp,
    pub expires: Timestamp,
    pub is_ca: bool,
}

impl Certificate {
    /// Every certificate in `pem`, which must hold at least one.
    pub fn parse_all(pem: &[u8]) -> anyhow::Result<Vec<Self>> {
        let all = CertificateDer::pem_slice_iter(pem)
            .map(|der| Self::from_der(der.ok().context("its PEM is damaged")?))
            .collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(!all.is_empty(), "it holds no PEM certificate");
        Ok(all)
    }

    /// The first certificate in `pem`.
    pub fn parse(pem: &[u8]) -> anyhow::Result<Self> {
        Self::parse_all(pem)?.into_iter().next().context("it holds no PEM certificate")
    }

    fn from_der(der: CertificateDer<'static>) -> anyhow::Result<Self> {
        let (_, parsed) =
            x509_parser::parse_x509_certificate(&der).context("it is not an X.509 certificate")?;
        let starts = Timestamp::from_second(parsed.validity().not_before.timestamp())?;
        // The last day of 9999, which stands for "never", is beyond `Timestamp`.
        let expires = Timestamp::from_second(parsed.validity().not_after.timestamp())
            .unwrap_or(Timestamp::MAX);
        let is_ca = parsed.is_ca();
        Ok(Self { der, starts, expires, is_ca })
    }

    pub fn pem(&self) -> String {
        let lines = self.der.chunks(PEM_LINE_BYTES).map(|line| BASE64_STANDARD.encode(line) + "\n");
        let body: String = lines.collect();
        format!("-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n")
    }

    /// Whether a client that trusts `ca` would accept this from a server, under each of `names`.
    pub fn serves(&self, names: &[String], ca: &Self, now: Timestamp) -> bool {
        let verify = || {
            let mut roots = RootCertStore::empty();
            roots.add(ca.der.clone())?;
            let leaf = ParsedCertificate::try_from(&self.der)?;
            let time = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
            let algorithms = super::crypto().signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&leaf, &roots, &[], time, algorithms)?;
            for name in names {
                verify_server_name(&leaf, &ServerName::try_from(name.as_str())?)?;
            }
            anyhow::Ok(())
        };
        ca.is_ca && (ca.starts..ca.expires).contains(&now) && verify().is_ok()
    }
}
