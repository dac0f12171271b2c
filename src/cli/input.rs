//! Reading the files that commands are given.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use crate::admission::offline::is_cluster;
use crate::manifest::{self, Node, Unreadable};
use crate::settings::Settings;
use crate::text::escaped;

const MAX_FILE_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
pub struct SettingsFile {
    /// The settings file
    #[arg(long, env = "K3K_GATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl SettingsFile {
    pub fn load(&self) -> anyhow::Result<Settings> {
        let Some(path) = &self.config else {
            return Ok(Settings::default());
        };
        let file = TextFile::read(path)?;
        manifest::read_one(&file.text).map_err(|error| file.error(&error))
    }
}

pub struct TextFile {
    /// Safe to print.
    pub name: String,
    pub text: String,
}

impl TextFile {
    /// `-` is standard input.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = if path == "-" { "<stdin>".into() } else { printable(path) };
        let mut bytes = Vec::new();
        let mut read = || match path == "-" {
            true => std::io::stdin().take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes),
            false => File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes),
        };
        let length = read().with_context(|| format!("cannot read {name}"))?;
        ensure!(
            length as u64 <= MAX_FILE_BYTES,
            "{name} is larger than {} MiB; split it",
            MAX_FILE_BYTES >> 20
        );
        Ok(Self { name, text: manifest::decode(&bytes).into_owned() })
    }

    /// The k3k Clusters in the file, and the documents that could not be read.
    pub fn clusters(&self) -> impl Iterator<Item = anyhow::Result<Node>> {
        manifest::documents(&self.text).flat_map(|document| {
            match document.and_then(|document| document.objects(is_cluster)) {
                Ok(clusters) => clusters.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(self.error(&error))],
            }
        })
    }

    fn error(&self, error: &Unreadable) -> anyhow::Error {
        anyhow!("{}:{error}", self.name)
    }
}

pub fn printable(path: &Path) -> String {
    escaped(&path.to_string_lossy(), 4096).to_string()
}
