//! `k3k-gate serve`: starts the webhook, the reconciler and the admin port.

use std::io::IsTerminal;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use jiff::SignedDuration;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tracing_subscriber::EnvFilter;

use super::input::SettingsFile;
use crate::admin::Admin;
use crate::host::Snapshot;
use crate::lifecycle::Lifecycle;
use crate::{controllers, webhook};

#[derive(clap::Args)]
pub struct Args {
    /// Run only one of the two parts
    #[arg(long, env = "K3K_GATE_ONLY")]
    only: Option<Part>,
    /// Where the webhook serves HTTPS
    #[arg(long, env = "K3K_GATE_LISTEN", value_name = "ADDR", default_value = ":9443")]
    listen: String,
    /// Where /livez, /readyz and /metrics are served
    #[arg(long, env = "K3K_GATE_ADMIN_LISTEN", value_name = "ADDR", default_value = ":8080")]
    admin_listen: String,
    #[command(flatten)]
    settings: SettingsFile,
    /// The serving certificate, as PEM
    #[arg(long, env = "K3K_GATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, env = "K3K_GATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The namespace of the Lease and the certificate Secret [default: our own]
    #[arg(long, env = "K3K_GATE_NAMESPACE", value_name = "NS")]
    namespace: Option<String>,
    /// Run the webhook with no API server, skipping the host rules
    #[arg(long, env = "K3K_GATE_NO_HOST", requires = "tls_cert")]
    no_host: bool,
    /// How long to keep serving after SIGTERM, while traffic moves to other replicas
    #[arg(long, env = "K3K_GATE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s")]
    shutdown_delay: SignedDuration,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Webhook,
    Reconciler,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    tracing_subscriber::fmt()
        .with_env_filter(
            EnvFilter::try_from_env("K3K_GATE_LOG_LEVEL").unwrap_or_else(|_| "info".into()),
        )
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    let settings = Arc::new(args.settings.load()?);
    let lifecycle = Lifecycle::following_signals(args.shutdown_delay.unsigned_abs())?;
    let mut admin = Admin::new(lifecycle.clone());
    let client = match args.no_host {
        true => None,
        false => Some(kube::Client::try_default().await.context("cannot find an API server")?),
    };
    let host_synced = admin.wait_for("the first sync with the host");
    let host = match &client {
        Some(client) => Snapshot::watch(client, host_synced.clone()),
        None => {
            host_synced.reach();
            Snapshot::default()
        }
    };

    let mut parts = JoinSet::new();
    if args.only != Some(Part::Reconciler) {
        let (cert, key) =
            args.tls_cert.zip(args.tls_key).context("give --tls-cert and --tls-key")?;
        let chain = CertificateDer::pem_file_iter(cert)?.collect::<Result<_, _>>()?;
        let tls = rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
        let routes = webhook::routes(
            Arc::clone(&settings),
            host.clone(),
            client.clone(),
            &mut admin.metrics,
        );
        let serving =
            webhook::server::serve(bind(&args.listen).await?, tls, routes, lifecycle.clone());
        parts.spawn(async {
            serving.await;
            Ok(())
        });
    }
    if let Some(client) = client.filter(|_| args.only != Some(Part::Webhook)) {
        let namespace = args.namespace.unwrap_or_else(|| client.default_namespace().to_owned());
        let setup =
            controllers::Setup { client, settings, host, host_synced, namespace, lifecycle };
        parts.spawn(controllers::run(setup, &mut admin.metrics));
    }
    tokio::spawn(admin.serve(bind(&args.admin_listen).await?));

    while let Some(part) = parts.join_next().await {
        part??;
    }
    Ok(ExitCode::SUCCESS)
}

/// `:9443` means every address, of both families where the machine has IPv6.
async fn bind(address: &str) -> anyhow::Result<TcpListener> {
    let listener = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => {
            let any: [SocketAddr; 2] =
                [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
            TcpListener::bind(any.as_slice()).await
        }
        None => TcpListener::bind(address).await,
    };
    listener.with_context(|| format!("cannot listen on {address}"))
}
