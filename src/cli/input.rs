//! Reading the files that commands are given.

use std::path::PathBuf;

use anyhow::Context;

use crate::settings::Settings;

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
        let read = || anyhow::Ok(serde_saphyr::from_str(&std::fs::read_to_string(path)?)?);
        read().with_context(|| path.display().to_string())
    }
}
