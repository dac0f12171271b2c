//! The command line, a file per subcommand.

mod audit;
mod certs;
mod check;
mod completions;
mod connect;
mod crds;
mod explain;
mod input;
mod join;
mod render;
mod report;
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
    /// Give the webhook's verdict on files, with no cluster
    Check(check::Args),
    /// Print the K3s config that k3k will write for a Cluster
    Render(render::Args),
    /// Judge every stored Cluster, in all namespaces unless one is given
    Audit(audit::Args),
    /// Show why an hcp cluster is or is not joinable
    Status(status::Args),
    /// Print the command that joins a worker to an hcp cluster
    Join(join::Args),
    /// Make a CA and a serving pair for the webhook
    Certs(certs::Args),
    /// Print the CRDs of the optional controllers
    Crds(crds::Args),
    /// List the rules, or explain one
    Explain(explain::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// Runs `k3k-gate` with the arguments of this process.
pub fn run() -> ExitCode {
    // Fails only if a provider is installed already.
    let _ = std::sync::Arc::unwrap_or_clone(crate::pki::crypto()).install_default();
    let outcome = match Cli::parse().command {
        Command::Serve(args) => block_on(serve::run(args)),
        Command::Status(args) => block_on(status::run(args)),
        Command::Join(args) => block_on(join::run(args)),
        Command::Check(args) => check::run(args),
        Command::Render(args) => render::run(args),
        Command::Audit(args) => block_on(audit::run(args)),
        Command::Certs(args) => certs::run(args),
        Command::Crds(args) => crds::run(&args),
        Command::Explain(args) => explain::run(args),
        Command::Completions(args) => completions::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        complain(&format!("{error:#}"));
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

/// Writes an error to standard error. If even that fails, there is nobody left to tell.
fn complain(message: &str) {
    let _ = writeln!(std::io::stderr(), "error: {message}");
}
