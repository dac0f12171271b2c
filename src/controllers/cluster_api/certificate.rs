//! Client certificates from a guest's client CA.

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    CertificateParams, DnType, ExtendedKeyUsagePurpose, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData, SignatureAlgorithm, SigningKey,
};
use rustls::SignatureScheme;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::Signer;
use time::OffsetDateTime;
use x509_parser::parse_x509_certificate;

use crate::pki::issue::Pair;

const USER: &str = "k3k-gate:cluster-api";
/// For a guest whose clock runs behind.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

pub struct ClientCa {
    certificate: CertificateDer<'static>,
    key: CaKey,
}

/// K3s writes its CA keys as SEC1 or PKCS#1. rcgen reads neither, and rustls reads both.
struct CaKey {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

impl ClientCa {
    /// No error repeats the input.
    pub fn parse(ca: &Pair) -> anyhow::Result<Self> {
        let certificate = CertificateDer::from_pem_slice(ca.certificate.as_bytes()).ok();
        let certificate = certificate.context("it has no PEM certificate")?;
        let (_, parsed) = parse_x509_certificate(&certificate).ok().context("it is not X.509")?;
        let public = parsed.public_key().subject_public_key.data.to_vec();
        let key = PrivateKeyDer::from_pem_slice(ca.key.as_bytes()).ok();
        let key = key.and_then(|key| crate::pki::crypto().key_provider.load_private_key(key).ok());
        let schemes = [
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
            (SignatureScheme::ED25519, &rcgen::PKCS_ED25519),
        ];
        let (signer, algorithm) = (schemes.into_iter())
            .find_map(|(scheme, ours)| Some((key.as_ref()?.choose_scheme(&[scheme])?, ours)))
            .context("it has no P-256, P-384, RSA or Ed25519 key")?;
        Ok(Self { certificate, key: CaKey { signer, algorithm, public } })
    }

    /// A certificate for `group`, and when it expires.
    pub fn issue(
        &self,
        group: &str,
        now: Timestamp,
        ttl: SignedDuration,
    ) -> anyhow::Result<(Pair, Timestamp)> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, USER);
        params.distinguished_name.push(DnType::OrganizationName, group);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        params.not_before =
            OffsetDateTime::from_unix_timestamp(now.checked_sub(CLOCK_SKEW)?.as_second())?;
        params.not_after =
            OffsetDateTime::from_unix_timestamp(now.checked_add(ttl)?.as_second() + 1)?;
        let issuer = Issuer::from_ca_cert_der(&self.certificate, &self.key)?;
        let key = KeyPair::generate()?;
        let certificate = params.signed_by(&key, &issuer)?.pem();
        let pair = Pair { certificate, key: key.serialize_pem() };
        let expires = self.expiry_of(&pair, group)?;
        Ok((pair, expires))
    }

    /// Fails unless this CA issued `pair`, and for `group` alone.
    pub fn expiry_of(&self, pair: &Pair, group: &str) -> anyhow::Result<Timestamp> {
        let der = CertificateDer::from_pem_slice(pair.certificate.as_bytes())?;
        let (_, leaf) = parse_x509_certificate(&der)?;
        let (_, ca) = parse_x509_certificate(&self.certificate)?;
        ensure!(leaf.issuer() == ca.subject(), "its subject cannot be written as an issuer");
        ensure!(leaf.verify_signature(Some(ca.public_key())).is_ok(), "its key is another CA's");
        let groups = leaf.subject().iter_organization().map(|name| name.as_str().ok());
        ensure!(groups.eq([Some(group)]), "the certificate is for another group");
        let key = KeyPair::from_pem(&pair.key)?;
        ensure!(*leaf.public_key().subject_public_key.data == *key.der_bytes(), "the key differs");
        Ok(Timestamp::from_second(leaf.validity().not_after.timestamp())?)
    }
}

impl PublicKeyData for CaKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl SigningKey for CaKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;

    const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
    const DAY: SignedDuration = SignedDuration::from_hours(24);

    /// With its key as K3s writes it. SEC1 is what ring's PKCS#8 wraps, after a fixed header.
    fn k3s_ca() -> Pair {
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let certificate = CertificateParams::default().self_signed(&key).unwrap().pem();
        let sec1 = BASE64_STANDARD.encode(&key.serialize_der()[29..]);
        let label = "EC PRIVATE KEY";
        Pair {
            key: format!("-----BEGIN {label}-----\n{sec1}\n-----END {label}-----\n"),
            certificate,
        }
    }

    #[test]
    fn recognises_only_what_it_issued() {
        let [ca, other] = [k3s_ca(), k3s_ca()].map(|pair| ClientCa::parse(&pair).unwrap());
        let (pair, expires) = ca.issue("ours", NOW, DAY).unwrap();
        assert_eq!(expires.duration_since(NOW).as_mins(), DAY.as_mins());
        assert_eq!(ca.expiry_of(&pair, "ours").unwrap(), expires);
        assert!(ca.expiry_of(&pair, "theirs").is_err());
        assert!(other.expiry_of(&pair, "ours").is_err());
        let key = KeyPair::generate().unwrap().serialize_pem();
        assert!(ca.expiry_of(&Pair { key, ..pair }, "ours").is_err());
    }

    #[test]
    fn names_what_is_wrong_with_a_ca() {
        let error = |ca: Pair| {
            let issued = ClientCa::parse(&ca).and_then(|ca| ca.issue("ours", NOW, DAY));
            issued.err().unwrap().to_string()
        };
        assert_eq!(error(Pair { key: k3s_ca().key, ..k3s_ca() }), "its key is another CA's");
        assert!(error(Pair { key: "x".into(), ..k3s_ca() }).starts_with("it has no P-256"));
        assert_eq!(
            error(Pair { certificate: "x".into(), ..k3s_ca() }),
            "it has no PEM certificate"
        );
    }
}
