//! `k3k-gate certs`: a CA and a serving pair, as files.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};

use crate::k3k::San;
use crate::pki::issue;

#[derive(clap::Args)]
pub struct Args {
    /// The folder for ca.crt, ca.key, tls.crt and tls.key
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// A name or IP that the API server reaches the webhook at; may be repeated
    #[arg(long, value_parser = san, value_delimiter = ',', default_value = "localhost,127.0.0.1,::1")]
    san: Vec<String>,
    /// How long the certificates are valid
    #[arg(long, default_value_t = 365, value_parser = clap::value_parser!(u16).range(1..))]
    days: u16,
}

fn san(text: &str) -> Result<String, String> {
    San::parse(text).map(|san| san.to_string()).map_err(|error| format!("it {error}"))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (now, lifetime) = (Timestamp::now(), SignedDuration::from_hours(24 * i64::from(args.days)));
    let ca = issue::authority(now, lifetime)?;
    let serving = issue::serving(&ca, args.san, now, lifetime)?;
    let files = [
        ("ca.crt", ca.certificate, 0o644),
        ("ca.key", ca.key, 0o600),
        ("tls.crt", serving.certificate, 0o644),
        ("tls.key", serving.key, 0o600),
    ]
    .map(|(name, pem, mode)| (args.out.join(name), pem, mode));

    for (path, ..) in &files {
        ensure!(
            !path.exists(),
            "{} exists; remove it, or choose another folder with --out",
            path.display()
        );
    }
    fs::create_dir_all(&args.out)
        .with_context(|| format!("cannot create {}", args.out.display()))?;
    for (path, pem, mode) in &files {
        write_new(path, pem, *mode).with_context(|| format!("cannot write {}", path.display()))?;
        super::print(&format!("{}\n", path.display()))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn write_new(path: &Path, text: &str, mode: u32) -> std::io::Result<()> {
    fs::File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)?
        .write_all(text.as_bytes())
}
