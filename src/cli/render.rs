//! `k3k-gate render`: the K3s config that k3k will write for a Cluster.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use serde_json::json;

use super::input::{SettingsFile, TextFile};
use super::{EXIT_REFUSED, print};
use crate::admission::facts::HostFacts;
use crate::admission::{Rule, offline};
use crate::k3k::Cluster;
use crate::k3s::config::{Inputs, SECRET_KEY, Server, ServerConfig};
use crate::text::plain;

#[derive(clap::Args)]
pub struct Args {
    /// A file with one or more Clusters, or - for standard input
    file: PathBuf,
    /// Render for the servers that join the first
    #[arg(long, requires = "service_ip", conflicts_with = "secrets")]
    joining: bool,
    /// The ClusterIP of the cluster's Service; left out of the config if not given
    #[arg(long, value_name = "IP")]
    service_ip: Option<IpAddr>,
    /// A file with the cluster's token; left out of the config if not given
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Print both configs as Secrets, named as k3k names them
    #[arg(long, requires = "service_ip")]
    secrets: bool,
    #[command(flatten)]
    settings: SettingsFile,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let settings = args.settings.load()?;
    let token = args.token_file.as_deref().map(read_token).transpose()?;
    let inputs =
        Inputs { service_ip: args.service_ip, token: token.as_deref(), host_service_cidr: None };
    let file = TextFile::read(&args.file)?;

    let (mut documents, mut exit) = (Vec::new(), ExitCode::SUCCESS);
    for node in file.clusters() {
        let object = node?.to_json();
        let status = Cluster::salvage(&object).0.status;
        let offline::Verdict { mut cluster, findings, .. } =
            offline::admit(object, None, &HostFacts::default(), &settings);
        // A stored Cluster knows the host's service range.
        cluster.status = status;
        for finding in findings.iter().filter(|finding| finding.is_denial()) {
            let text = format!(
                "Cluster {}: {}: {} [{}]",
                plain(cluster.name()),
                finding.field,
                finding.message(),
                finding.rule.id()
            );
            if matches!(finding.rule, Rule::TypeInvalid | Rule::ModeInvalid) {
                bail!("{}: {text}", file.name);
            }
            super::complain(&text);
            exit = EXIT_REFUSED.into();
        }
        if args.secrets {
            for server in [Server::First, Server::Joining] {
                documents.push(secret(&cluster, server, inputs)?);
            }
        } else {
            let server = if args.joining { Server::Joining } else { Server::First };
            documents.push(ServerConfig::render(&cluster, server, inputs).to_yaml());
        }
    }
    ensure!(!documents.is_empty(), "{} holds no k3k Cluster", file.name);
    print(&documents.join("---\n"))?;
    Ok(exit)
}

fn read_token(path: &Path) -> anyhow::Result<String> {
    let file = TextFile::read(path)?;
    let token = file.text.trim_end_matches(['\r', '\n']);
    ensure!(!token.is_empty(), "{} holds no token", file.name);
    Ok(token.to_owned())
}

fn secret(cluster: &Cluster, server: Server, inputs: Inputs<'_>) -> anyhow::Result<String> {
    let config = ServerConfig::render(cluster, server, inputs).to_yaml();
    Ok(serde_saphyr::to_string(&json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": server.secret_name(cluster.name()), "namespace": cluster.namespace()},
        "stringData": {SECRET_KEY: config},
    }))?)
}
