//! Makes CAs and the serving certificates that they sign.

use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::OffsetDateTime;

/// Certificates start this far in the past, for verifiers whose clocks run behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// A certificate and its private key, as PEM. It has no `Debug`, to keep the key out of logs.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

pub fn authority(now: Timestamp, lifetime: SignedDuration) -> anyhow::Result<Pair> {
    let mut params = params(Vec::new(), "k3k-gate CA", now, lifetime)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    Ok(Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
}

pub fn serving(
    ca: &Pair,
    sans: Vec<String>,
    now: Timestamp,
    lifetime: SignedDuration,
) -> anyhow::Result<Pair> {
    let mut params = params(sans, crate::NAME, now, lifetime)?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let issuer = Issuer::from_ca_cert_pem(&ca.certificate, KeyPair::from_pem(&ca.key)?)?;
    let key = KeyPair::generate()?;
    Ok(Pair { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn params(
    sans: Vec<String>,
    name: &str,
    now: Timestamp,
    lifetime: SignedDuration,
) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(sans)?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before =
        OffsetDateTime::from_unix_timestamp(now.checked_sub(CLOCK_SKEW)?.as_second())?;
    params.not_after = OffsetDateTime::from_unix_timestamp(now.checked_add(lifetime)?.as_second())?;
    Ok(params)
}
