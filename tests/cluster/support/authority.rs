//! A throw-away CA.

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone)]
pub struct Authority(pub Pair);

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        Self(Pair {
            certificate: params.self_signed(&key).unwrap().pem(),
            key: key.serialize_pem(),
        })
    }

    /// A serving pair for loopback and `sans`.
    pub fn serving(&self, sans: &[String]) -> Pair {
        let loopback = ["127.0.0.1".to_owned(), "localhost".to_owned()];
        self.sign(&CertificateParams::new([&loopback, sans].concat()).unwrap())
    }

    pub fn client(&self, user: &str, group: &str) -> Pair {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        self.sign(&params)
    }

    fn sign(&self, params: &CertificateParams) -> Pair {
        let issuer =
            Issuer::from_ca_cert_pem(&self.0.certificate, KeyPair::from_pem(&self.0.key).unwrap());
        let key = KeyPair::generate().unwrap();
        Pair {
            certificate: params.signed_by(&key, &issuer.unwrap()).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }
}
