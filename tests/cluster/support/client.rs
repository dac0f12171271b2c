//! A TLS client of the webhook, with each step in the test's hands.

use std::io;
use std::sync::Arc;

use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::{Gate, Pair};

pub type Stream = TlsStream<TcpStream>;

pub struct Client {
    pub port: u16,
    /// The CAs to trust, as PEM.
    pub bundle: String,
    pub identity: Option<Pair>,
    pub protocol: &'static str,
}

impl Client {
    pub fn of(gate: &Gate) -> Self {
        let bundle = gate.ca.0.certificate.clone();
        Self { port: gate.port, bundle, identity: None, protocol: "http/1.1" }
    }

    pub async fn connect(&self) -> io::Result<Stream> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&self.bundle));
        let builder = ClientConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let mut config = match &self.identity {
            Some(pair) => {
                let key = PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap();
                builder.with_client_auth_cert(certificates(&pair.certificate), key).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![self.protocol.into()];
        let stream = TcpStream::connect(("127.0.0.1", self.port)).await?;
        TlsConnector::from(Arc::new(config)).connect("127.0.0.1".try_into().unwrap(), stream).await
    }

    /// The certificate that a new connection is shown, if it is a trusted one.
    pub async fn served(&self) -> io::Result<CertificateDer<'static>> {
        Ok(self.connect().await?.get_ref().1.peer_certificates().unwrap()[0].clone())
    }

    /// One review, on a new connection.
    pub async fn review(&self) -> hyper::Result<Response<Value>> {
        let stream = self.connect().await.unwrap();
        assert_eq!(stream.get_ref().1.alpn_protocol(), Some(self.protocol.as_bytes()));
        if self.protocol != "h2" {
            return KeepAlive::over(stream).await.review().await;
        }
        let (mut sender, connection) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        allowed(sender.send_request(request("https://127.0.0.1/validate")).await?).await
    }
}

/// An HTTP/1.1 connection, used as the API server uses it.
pub struct KeepAlive(http1::SendRequest<Full<Bytes>>);

impl KeepAlive {
    pub async fn over(stream: Stream) -> Self {
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    pub async fn review(&mut self) -> hyper::Result<Response<Value>> {
        self.0.ready().await?;
        allowed(self.0.send_request(request("/validate")).await?).await
    }
}

pub fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map_while(Result::ok).collect()
}

/// The review of a Cluster that breaks no rule.
pub fn review_body() -> String {
    let review = json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "request": {
            "uid": "1", "operation": "CREATE", "name": "edge", "namespace": "team",
            "kind": {"group": "k3k.io", "version": "v1beta1", "kind": "Cluster"},
            "resource": {"group": "k3k.io", "version": "v1beta1", "resource": "clusters"},
            "userInfo": {"username": "tenant"},
            "object": {
                "apiVersion": "k3k.io/v1beta1", "kind": "Cluster",
                "metadata": {"name": "edge", "namespace": "team"}, "spec": {"mode": "shared"},
            },
        },
    });
    review.to_string()
}

fn request(uri: &str) -> Request<Full<Bytes>> {
    let request = Request::post(uri).header("host", "127.0.0.1");
    request.header("content-type", "application/json").body(review_body().into()).unwrap()
}

async fn allowed(response: Response<hyper::body::Incoming>) -> hyper::Result<Response<Value>> {
    let (head, body) = response.into_parts();
    assert_eq!(head.status, 200);
    let review: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap();
    assert_eq!(review["response"]["allowed"], true, "{review}");
    Ok(Response::from_parts(head, review))
}

#[expect(deprecated, reason = "it lacks post-quantum key exchange, and is otherwise sound")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
