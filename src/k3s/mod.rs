//! K3s itself: its config file, versions, flags, tokens and installer.

pub mod config;
pub mod join;
pub mod token;
mod version;

pub use version::K3sVersion;
