//! kubectl's flags for choosing a cluster and a namespace.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Connection {
    /// The namespace to look in
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Connection {
    /// A client whose default namespace is `--namespace`, else the context's.
    pub async fn client(&self) -> anyhow::Result<kube::Client> {
        let mut config = self.config().await.context("cannot load the kubeconfig")?;
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        config.read_timeout = Some(DEADLINE);
        Ok(config.try_into()?)
    }

    async fn config(&self) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await?,
            (None, None) => kube::Config::infer().await?,
        })
    }
}
