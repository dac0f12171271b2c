//! `k3k-gate serve`: starts the webhook, the reconciler and the admin port.

mod logging;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::FutureExt;
use jiff::SignedDuration;
use rustls::ServerConfig;
use rustls::server::WebPkiClientVerifier;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use self::logging::Logging;
use super::input::SettingsFile;
use crate::admin::Admin;
use crate::host::Snapshot;
use crate::k3k::syntax;
use crate::lifecycle::Lifecycle;
use crate::pki::{self, Identity};
use crate::webhook::server::Server;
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
    /// The serving certificate, as PEM, reloaded when it changes [default: self-managed]
    #[arg(long, env = "K3K_GATE_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, env = "K3K_GATE_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Accept only clients with a certificate from one of these CAs, as PEM
    #[arg(long, env = "K3K_GATE_CLIENT_CA", value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// The namespace of the Lease and the certificate Secret [default: our own]
    #[arg(long, env = "K3K_GATE_NAMESPACE", value_name = "NS", value_parser = namespace)]
    namespace: Option<String>,
    /// Run the webhook with no API server, skipping the host rules
    #[arg(long, env = "K3K_GATE_NO_HOST")]
    no_host: bool,
    /// How long to keep serving after SIGTERM, while traffic moves to other replicas
    #[arg(long, env = "K3K_GATE_SHUTDOWN_DELAY", value_name = "DURATION", default_value = "5s")]
    #[arg(value_parser = duration)]
    shutdown_delay: Duration,
    #[command(flatten)]
    logging: Logging,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Webhook,
    Reconciler,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.refuse_contradictions()?;
    args.logging.start()?;
    let settings = Arc::new(args.settings.load()?);
    let lifecycle = Lifecycle::following_signals(args.shutdown_delay)?;
    let mut admin = Admin::new(lifecycle.clone());
    let admin_listener = bind(&args.admin_listen).await.context("--admin-listen")?;
    let tls = args.runs(Part::Webhook).then(|| args.tls(&mut admin)).transpose()?;

    let client = if args.no_host { None } else { Some(connect().await?) };
    let host_synced = admin.wait_for("the first sync with the host");
    let host = match &client {
        Some(client) => Snapshot::watch(client, host_synced.clone()),
        None => {
            host_synced.reach();
            Snapshot::default()
        }
    };

    let mut parts = JoinSet::new();
    if let Some((tls, identity)) = tls {
        let listener = bind(&args.listen).await.context("--listen")?;
        tracing::info!(address = %listener.local_addr()?, "serving the webhook");
        if let Some(client) = client.clone().filter(|_| args.tls_cert.is_none()) {
            let (namespace, has_pair) = (args.namespace(&client), admin.wait_for("a certificate"));
            tokio::spawn(pki::managed::run(client, namespace, identity, has_pair));
        }
        let routes = webhook::routes(
            Arc::clone(&settings),
            host.clone(),
            client.clone(),
            &mut admin.metrics,
        );
        parts.spawn(Server::https(routes, tls, lifecycle.clone()).serve(listener).map(Ok));
    }
    if let Some(client) = client.filter(|_| args.runs(Part::Reconciler)) {
        let namespace = args.namespace(&client);
        let setup =
            controllers::Setup { client, settings, host, host_synced, namespace, lifecycle };
        parts.spawn(controllers::run(setup, &mut admin.metrics));
    }
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(%version, admin = %admin_listener.local_addr()?, "started");
    tokio::spawn(Server::admin(admin.routes()).serve(admin_listener));

    while let Some(part) = parts.join_next().await {
        part??;
    }
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn runs(&self, part: Part) -> bool {
        self.only.is_none_or(|only| only == part)
    }

    fn namespace(&self, client: &kube::Client) -> String {
        self.namespace.clone().unwrap_or_else(|| client.default_namespace().to_owned())
    }

    fn refuse_contradictions(&self) -> anyhow::Result<()> {
        ensure!(
            !self.no_host || self.runs(Part::Webhook),
            "--no-host leaves --only reconciler nothing to do: the reconciler needs an API server"
        );
        ensure!(
            !self.no_host || self.tls_cert.is_some(),
            "--no-host needs --tls-cert and --tls-key, since self-managed certificates live in a \
             Secret; `k3k-gate certs` makes a pair"
        );
        ensure!(
            self.client_ca.is_none() || self.runs(Part::Webhook),
            "--client-ca guards the webhook, which --only reconciler does not run"
        );
        Ok(())
    }

    /// With no certificate files, the identity is still empty.
    fn tls(&self, admin: &mut Admin) -> anyhow::Result<(ServerConfig, Arc<Identity>)> {
        let identity = Identity::new(&mut admin.metrics);
        if let Some((certificate, key)) = self.tls_cert.clone().zip(self.tls_key.clone()) {
            pki::files::follow(certificate, key, Arc::clone(&identity))?;
        }
        let clients = match &self.client_ca {
            Some(path) => pki::files::client_verifier(path)?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let builder = ServerConfig::builder_with_provider(pki::crypto())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients);
        Ok((builder.with_cert_resolver(identity.clone()), identity))
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
    duration.ok_or("write a duration such as 5s or 1m")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let is_label = syntax::is_dns_label(text);
    is_label.then(|| text.to_owned()).ok_or("a namespace has up to 63 of a-z, 0-9 and inner '-'")
}

async fn connect() -> anyhow::Result<kube::Client> {
    // kube's errors repeat their causes in their own text.
    kube::Client::try_default().await.map_err(|error| {
        anyhow::anyhow!("cannot find an API server; set KUBECONFIG, or give --no-host: {error}")
    })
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

#[cfg(test)]
mod tests {
    use clap::Args as _;

    #[test]
    fn every_flag_has_a_variable_named_after_it() {
        for flag in super::Args::augment_args(clap::Command::new("serve")).get_arguments() {
            let name = flag.get_long().unwrap().to_uppercase().replace('-', "_");
            assert_eq!(flag.get_env(), Some(format!("K3K_GATE_{name}").as_ref()));
        }
    }
}
