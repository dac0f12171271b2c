//! One guest's API server, reached with nothing but what we chose to take from its kubeconfig.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::{Request, StatusCode, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::Body;
use rustls::client::{Resumption, verify_server_name};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tower::ServiceExt;

use super::deadline::{answer_within, is_watch, with_few_values};
use super::kubeconfig::{Credentials, Kubeconfig, Refusal};

const DEADLINE: Duration = Duration::from_secs(10);
/// How soon a watch notices a server that vanished without closing its connection.
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// kube reopens a watch as soon as it ends, so a server that ends each at once would spin us.
const WATCH_DELAY: Duration = Duration::from_millis(100);

pub struct Guest {
    /// Every call on it has a deadline.
    pub client: kube::Client,
    pub(super) kubeconfig: Kubeconfig,
    observed: Arc<Observed>,
}

#[derive(Default)]
struct Observed {
    certificate: ArcSwapOption<CertificateDer<'static>>,
    has_failed: AtomicBool,
}

impl Guest {
    /// Connects on the first call.
    pub fn new(kubeconfig: Kubeconfig) -> Result<Self, Refusal> {
        let server = kubeconfig.server.parse::<Uri>().ok();
        let authority = (server.filter(|uri| uri.scheme_str() == Some("https")))
            .and_then(|uri| uri.authority().cloned())
            .ok_or(Refusal::Lacks("https server"))?;
        let bearer = bearer(&kubeconfig.credentials)?;
        let observed = Arc::new(Observed::default());

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(DEADLINE));
        let seen = Arc::clone(&observed);
        let connector = HttpsConnector::from((tcp, tls(&kubeconfig)?)).map_response(
            move |stream: MaybeHttpsStream<TokioIo<TcpStream>>| {
                seen.certificate.store(serving_certificate(&stream).map(Arc::new));
                stream
            },
        );
        let http = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(None)
            .pool_max_idle_per_host(1)
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(DEADLINE)
            .build::<_, Body>(connector);

        let seen = Arc::clone(&observed);
        let service = tower::service_fn(move |mut request: Request<Body>| {
            let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
            let uri = Uri::builder().scheme("https").authority(authority.clone());
            let uri = uri.path_and_query(path).build();
            request.headers_mut().extend(bearer.clone().map(|bearer| (AUTHORIZATION, bearer)));
            let is_watch = is_watch(request.uri());
            let call = uri.map(|uri| {
                *request.uri_mut() = uri;
                http.request(request)
            });
            let seen = Arc::clone(&seen);
            async move {
                if is_watch {
                    tokio::time::sleep(WATCH_DELAY).await;
                }
                let answer = answer_within(DEADLINE, is_watch, call?).await;
                let refusals = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN];
                if !answer.as_ref().is_ok_and(|answer| !refusals.contains(&answer.status())) {
                    seen.has_failed.store(true, Ordering::Relaxed);
                }
                answer.map(|answer| answer.map(|body| with_few_values(body, is_watch)))
            }
        });
        Ok(Self { client: kube::Client::new(service, "default"), kubeconfig, observed })
    }

    /// The same guest, reached as the bearer of `token`.
    pub fn with_token(&self, token: &str) -> Result<Self, Refusal> {
        Self::new(Kubeconfig {
            credentials: Credentials::Token(token.into()),
            ..self.kubeconfig.clone()
        })
    }

    /// The guest's `server-ca.crt`, byte for byte.
    pub fn ca(&self) -> &[u8] {
        &self.kubeconfig.ca
    }

    /// Whether the certificate on our latest connection is valid for `host`, a name or an IP.
    pub fn certificate_covers(&self, host: &str) -> bool {
        let der = self.observed.certificate.load();
        let certificate = der.as_deref().and_then(|der| ParsedCertificate::try_from(der).ok());
        (certificate.zip(ServerName::try_from(host).ok()))
            .is_some_and(|(certificate, name)| verify_server_name(&certificate, &name).is_ok())
    }

    pub async fn check_ready(&self) -> kube::Result<()> {
        let request = Request::get("/readyz").body(Vec::new()).map_err(kube::Error::HttpError)?;
        self.client.request_text(request).await.map(drop)
    }

    /// Whether any call went unanswered, or had its credentials refused.
    pub(super) fn has_failed(&self) -> bool {
        self.observed.has_failed.load(Ordering::Relaxed)
    }
}

fn tls(kubeconfig: &Kubeconfig) -> Result<ClientConfig, Refusal> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&kubeconfig.ca).flatten());
    if roots.is_empty() {
        return Err(Refusal::Lacks("certificate-authority-data"));
    }
    let builder = ClientConfig::builder_with_provider(crate::pki::crypto())
        .with_safe_default_protocol_versions()
        .map_err(|_| Refusal::Lacks("TLS version"))?
        .with_root_certificates(roots);
    let mut config = match &kubeconfig.credentials {
        Credentials::Token(_) => builder.with_no_client_auth(),
        Credentials::Certificate { chain, key } => {
            let chain = CertificateDer::pem_slice_iter(chain).flatten().collect();
            (PrivateKeyDer::from_pem_slice(key).ok())
                .and_then(|key| builder.with_client_auth_cert(chain, key).ok())
                .ok_or(Refusal::Lacks("client certificate and key"))?
        }
    };
    // With HTTP/2, a guest's watches and calls share one connection.
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    // A resumed session would show the certificate of an earlier one.
    config.resumption = Resumption::disabled();
    Ok(config)
}

fn bearer(credentials: &Credentials) -> Result<Option<HeaderValue>, Refusal> {
    let Credentials::Token(token) = credentials else {
        return Ok(None);
    };
    let mut header =
        HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Refusal::Lacks("token"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

fn serving_certificate<T>(stream: &MaybeHttpsStream<T>) -> Option<CertificateDer<'static>> {
    let MaybeHttpsStream::Https(stream) = stream else {
        return None;
    };
    stream.inner().get_ref().1.peer_certificates()?.first().cloned()
}
