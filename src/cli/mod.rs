//! The command line, a file per subcommand.

mod certs;
mod connect;
mod input;
mod join;
mod serve;
mod status;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A Cluster was refused, or is not joinable.
const EXIT_REFUSED: u8 = 1;
/// The command could not do its job. clap uses the same code for a usage error.
const EXIT_FAILED: u8 = 2;

/// Admission webhook and reconciler for k3k Clusters
#[derive(Parser)]
#[command(name = crate::NAME, version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the webhook and the reconciler
    Serve(serve::Args),
    /// Show why an hcp cluster is or is not joinable
    Status(status::Args),
    /// Print the command that joins a worker to an hcp cluster
    Join(join::Args),
    /// Make a CA and a serving pair for the webhook
    Certs(certs::Args),
}

/// Runs `k3k-gate` with the arguments of this process.
pub fn run() -> ExitCode {
    // Fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = match Cli::parse().command {
        Command::Serve(args) => block_on(serve::run(args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Join(args) => block_on(join::run(args)),
        Command::Certs(args) => certs::run(args),
    };
    outcome.unwrap_or_else(|error| {
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::from(EXIT_FAILED)
    })
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    tokio::runtime::Runtime::new()?.block_on(command)
}

/// Writes to standard output, without colours unless it is a terminal. Unlike `print!`, it does not
/// panic when the reader has left, as `head` does.
fn print(text: &str) -> std::io::Result<()> {
    match anstream::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
