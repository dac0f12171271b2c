//! Join tokens, and the CA hash that pins them to one cluster.

use jiff::Timestamp;
use ring::rand::{SecureRandom, SystemRandom};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_parser::extensions::ParsedExtension;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::text::sha256_hex;

const ALPHABET: &[u8; 36] = b"abcdefghijklmnopqrstuvwxyz0123456789";
const ID_LENGTH: usize = 6;
const SECRET_LENGTH: usize = 16;

/// A Kubernetes bootstrap token. It has no `Debug`, to keep it out of logs.
#[derive(Clone, Eq, PartialEq)]
pub struct BootstrapToken {
    pub id: String,
    pub secret: String,
}

impl BootstrapToken {
    /// `None` if the system has no randomness to give.
    pub fn generate() -> Option<Self> {
        Some(Self { id: random_word(ID_LENGTH)?, secret: random_word(SECRET_LENGTH)? })
    }

    /// Reads `id.secret`, pinned or not.
    pub fn parse(text: &str) -> Option<Self> {
        let (id, secret) = text.rsplit("::").next()?.split_once('.')?;
        let is_word = |word: &str, length| {
            word.len() == length && word.bytes().all(|c| ALPHABET.contains(&c))
        };
        (is_word(id, ID_LENGTH) && is_word(secret, SECRET_LENGTH))
            .then(|| Self { id: id.into(), secret: secret.into() })
    }

    /// The form with which an agent joins only the cluster that has this CA.
    pub fn pinned(&self, ca_hash: &str) -> String {
        format!("K10{ca_hash}::{}.{}", self.id, self.secret)
    }
}

/// A server's password, pinned like a bootstrap token.
pub fn pinned_server_token(password: &str, ca_hash: &str) -> String {
    match password.starts_with("K10") {
        true => password.to_owned(),
        false => format!("K10{ca_hash}::server:{password}"),
    }
}

/// Lower-case letters and digits, each as likely as any other.
pub fn random_word(length: usize) -> Option<String> {
    let mut word = String::new();
    while word.len() < length {
        let mut bytes = [0; 32];
        SystemRandom::new().fill(&mut bytes).ok()?;
        let letters = bytes.iter().filter_map(|byte| ALPHABET.get(usize::from(byte % 64)));
        word.extend(letters.map(|&c| char::from(c)).take(length - word.len()));
    }
    Some(word)
}

/// K3s's hash of `server-ca.crt`: of the root when the file is a chain that verifies, and
/// otherwise of the whole file, byte for byte.
pub fn ca_hash(file: &[u8], now: Timestamp) -> String {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(file).flatten().collect();
    sha256_hex(root_of(&chain, now).unwrap_or(file))
}

fn root_of<'a>(chain: &'a [CertificateDer<'_>], now: Timestamp) -> Option<&'a [u8]> {
    let mut certificates = chain.iter().filter_map(|der| {
        let (_, certificate) = X509Certificate::from_der(der).ok()?;
        Some((der.as_ref(), certificate))
    });
    let is_current = |certificate: &X509Certificate<'_>| {
        let validity = certificate.validity();
        (validity.not_before.timestamp()..=validity.not_after.timestamp())
            .contains(&now.as_second())
    };
    let (_, mut subject) = certificates.next().filter(|(_, first)| is_current(first))?;
    // A tenant writes this file, and each step costs a signature check per certificate.
    let mut issuers: Vec<_> = certificates.take(16).filter(|(_, ca)| is_current(ca)).collect();
    issuers.sort_by_key(|(_, ca)| !is_root(ca));
    loop {
        let has_signed = |(_, ca): &(_, X509Certificate<'_>)| {
            ca.subject() == subject.issuer()
                && subject.verify_signature(Some(ca.public_key())).is_ok()
        };
        let (der, issuer) = issuers.remove(issuers.iter().position(has_signed)?);
        if is_root(&issuer) {
            return Some(der);
        }
        subject = issuer;
    }
}

/// As K3s tells them apart: a root names no other key as its authority.
fn is_root(certificate: &X509Certificate<'_>) -> bool {
    let (mut own, mut authority) = (None, None);
    for extension in certificate.extensions() {
        match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => own = Some(id),
            ParsedExtension::AuthorityKeyIdentifier(id) => authority = id.key_identifier.as_ref(),
            _ => {}
        }
    }
    authority.is_none() || authority == own
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

    use super::*;

    type Ca = CertifiedIssuer<'static, KeyPair>;

    fn ca(name: &str, parent: Option<&Ca>) -> Ca {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().unwrap();
        match parent {
            Some(parent) => CertifiedIssuer::signed_by(params, key, parent).unwrap(),
            None => CertifiedIssuer::self_signed(params, key).unwrap(),
        }
    }

    #[test]
    fn a_pinned_token_reads_back() {
        let token = BootstrapToken::generate().unwrap();
        assert!(BootstrapToken::parse(&token.pinned("abc")) == Some(token));
        for text in ["", "abcdef.short", "ABCDEF.0123456789abcdef", "K10abc::server:password"] {
            assert!(BootstrapToken::parse(text).is_none(), "{text}");
        }
    }

    #[test]
    fn hashes_a_single_ca_as_a_file() {
        let file = ca("server-ca", None).pem() + "\n";
        assert_eq!(ca_hash(file.as_bytes(), Timestamp::now()), sha256_hex(file.as_bytes()));
    }

    #[test]
    fn hashes_the_root_of_a_chain_only_if_it_verifies() {
        let root = ca("root", None);
        let intermediate = ca("intermediate", Some(&root));
        let server = ca("server-ca", Some(&intermediate));
        let whole = [server.pem(), intermediate.pem(), root.pem()].concat();
        assert_eq!(ca_hash(whole.as_bytes(), Timestamp::now()), sha256_hex(root.der()));
        assert_eq!(ca_hash(whole.as_bytes(), Timestamp::MAX), sha256_hex(whole.as_bytes()));
        let broken = [server.pem(), root.pem()].concat();
        assert_eq!(ca_hash(broken.as_bytes(), Timestamp::now()), sha256_hex(broken.as_bytes()));
    }
}
