//! `k3k-gate join`: the command that joins a worker.

use std::io::Write;
use std::process::ExitCode;

use super::connect::Connection;
use super::status::Diagnosis;
use super::{EXIT_REFUSED, print};
use crate::k3s::join::cloud_init;

#[derive(clap::Args)]
pub struct Args {
    /// The Cluster's name
    name: String,
    /// Print it as cloud-init user-data
    #[arg(long)]
    cloud_init: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let diagnosis = Diagnosis::of(&args.name, &args.connection).await?;
    let command = diagnosis.command()?;
    if let Some((step, problem)) = diagnosis.first_problem() {
        let level = if command.is_some() { "warning" } else { "error" };
        writeln!(std::io::stderr(), "{level}: {step}: {problem}")?;
    }
    match command {
        Some(command) if args.cloud_init => print(&cloud_init(command))?,
        Some(command) => print(&format!("{command}\n"))?,
        None => return Ok(ExitCode::from(EXIT_REFUSED)),
    }
    Ok(ExitCode::SUCCESS)
}
