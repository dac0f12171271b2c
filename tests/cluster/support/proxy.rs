//! A proxy in front of an API server, to see a client's calls and to make them go wrong.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::ApiServer;

const EXPIRED: &str = r#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","message":"too old resource version","reason":"Expired","code":410}}
"#;

/// Shared by the proxies of one client, so that its writes are counted in order.
#[derive(Clone, Default)]
pub struct Traffic(Arc<Mutex<Record>>);

#[derive(Default)]
pub struct Record {
    pub connections: usize,
    /// Such as `GET /api/v1/nodes`, with the query.
    pub calls: Vec<String>,
    /// The calls that change something, except for the Lease's.
    pub writes: Vec<String>,
    /// How many more writes get through. The next one hangs, and sets `is_holding`.
    pub writes_allowed: Option<usize>,
    pub is_holding: bool,
    /// No call is answered.
    pub hangs: bool,
    /// Open watches lose their events.
    pub drops_events: bool,
    expiry: CancellationToken,
}

impl Traffic {
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap()
    }

    /// Ends every open watch with 410 Gone.
    pub fn expire_watches(&self) {
        let mut record = self.record();
        record.drops_events = false;
        std::mem::take(&mut record.expiry).cancel();
    }

    /// Starts a proxy that forwards as the admin of `server`, and returns a kubeconfig for it.
    /// Its certificate covers loopback and `sans`.
    pub async fn proxy(&self, server: &ApiServer, sans: &[&str]) -> Value {
        let sans: Vec<_> = sans.iter().map(ToString::to_string).collect();
        let pair = server.server_ca.serving(&sans);
        let provider = Arc::clone(rustls::crypto::CryptoProvider::get_default().unwrap());
        let mut tls = (rustls::ServerConfig::builder_with_provider(provider))
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![CertificateDer::from_pem_slice(pair.certificate.as_bytes()).unwrap()],
                PrivateKeyDer::from_pem_slice(pair.key.as_bytes()).unwrap(),
            )
            .unwrap();
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut kubeconfig = server.new_admin_kubeconfig();
        kubeconfig["clusters"][0]["cluster"]["server"] =
            format!("https://{}", listener.local_addr().unwrap()).into();
        tokio::spawn(self.clone().serve(listener, Arc::new(tls).into(), server.client.clone()));
        kubeconfig
    }

    async fn serve(self, listener: TcpListener, tls: TlsAcceptor, server: kube::Client) {
        while let Ok((tcp, _)) = listener.accept().await {
            self.record().connections += 1;
            tcp.set_nodelay(true).unwrap();
            let (traffic, server, handshake) = (self.clone(), server.clone(), tls.accept(tcp));
            tokio::spawn(async move {
                let service =
                    service_fn(|request| traffic.clone().forward(request, server.clone()));
                let Ok(stream) = handshake.await else { return };
                let http = auto::Builder::new(TokioExecutor::new());
                let _ = http.serve_connection(TokioIo::new(stream), service).await;
            });
        }
    }

    async fn forward(
        self,
        request: Request<Incoming>,
        server: kube::Client,
    ) -> kube::Result<Response<UnsyncBoxBody<Bytes, Infallible>>> {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().unwrap().as_str();
        if !self.lets_through(&head.method, path) {
            std::future::pending::<()>().await;
        }
        let mut request = Request::builder().method(&head.method).uri(path);
        for (name, value) in
            head.headers.iter().filter(|(name, _)| [ACCEPT, CONTENT_TYPE].contains(name))
        {
            request = request.header(name, value);
        }
        let body = body.collect().await.map_err(kube::Error::HyperError)?.to_bytes();
        let (answer, body) = server.send(request.body(body.into()).unwrap()).await?.into_parts();
        let mut chunks = (body.into_data_stream())
            .take_while(|chunk| std::future::ready(chunk.is_ok()))
            .map(Result::unwrap)
            .boxed();
        if path.contains("watch=true") {
            let expiry = self.record().expiry.clone();
            let ending = stream::iter([expiry.clone()])
                .flat_map(|expiry| stream::iter(expiry.is_cancelled().then(|| EXPIRED.into())));
            chunks = (chunks.filter(move |_| std::future::ready(!self.record().drops_events)))
                .take_until(expiry.cancelled_owned())
                .chain(ending)
                .boxed();
        }
        let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk))));
        Ok(Response::builder().status(answer.status).body(UnsyncBoxBody::new(body)).unwrap())
    }

    fn lets_through(&self, method: &Method, path: &str) -> bool {
        let mut record = self.record();
        let call = format!("{method} {path}");
        record.calls.push(call.clone());
        if method != Method::GET && !path.contains("/leases") {
            if record.writes_allowed == Some(0) {
                record.is_holding = true;
                return false;
            }
            record.writes_allowed = record.writes_allowed.map(|writes| writes - 1);
            record.writes.push(call);
        }
        !record.hangs
    }
}
