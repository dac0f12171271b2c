//! K3s itself: its config file, versions, flags, tokens and installer.

pub mod args;
pub mod config;
pub mod flags;
pub mod join;
pub mod script;
pub mod token;
mod version;

pub use version::K3sVersion;
