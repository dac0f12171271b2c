//! `k3k-gate join`.

use std::process::ExitCode;

use super::connect::Connection;

#[derive(clap::Args)]
pub struct Args {
    /// The Cluster's name
    name: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.connection.client().await?;
    anyhow::bail!("{} has no registration", args.name)
}
