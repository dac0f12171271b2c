//! How `serve` logs.

use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(clap::Args)]
pub struct Logging {
    /// The format of the log, which goes to standard error
    #[arg(long, env = "K3K_GATE_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// The least severe level to log
    #[arg(long, env = "K3K_GATE_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: Threshold,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    Error,
    Warn,
    Info,
    Debug,
}

impl Logging {
    pub fn start(&self) -> anyhow::Result<()> {
        let level = match self.log_level {
            Threshold::Error => Level::ERROR,
            Threshold::Warn => Level::WARN,
            Threshold::Info => Level::INFO,
            Threshold::Debug => Level::DEBUG,
        };
        // Libraries stay silent: kube logs the body of a reply that it cannot parse, Secret or not.
        let ours_only = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
        let log = tracing_subscriber::registry().with(ours_only);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            // The report of a failed write would go to the same closed pipe, and panic.
            .log_internal_errors(false);
        match self.log_format {
            Format::Text => {
                log.with(lines.with_ansi(std::io::stderr().is_terminal())).try_init()?
            }
            Format::Json => {
                log.with(lines.json().flatten_event(true).with_span_list(false)).try_init()?;
            }
        }
        Ok(())
    }
}
