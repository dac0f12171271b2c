//! K3s itself: its config file, versions, flags, tokens and installer.

pub mod args;
pub mod config;
pub mod join;
pub mod token;
pub mod flags;
pub mod script;
mod version;

pub use version::K3sVersion;
