//! The webhook's CA and serving certificate.
//!
//! [`files`] and [`managed`] are the two sources of the [`Identity`] that the server presents.

mod certificate;
mod configurations;
pub mod files;
mod identity;
pub mod issue;
pub mod managed;
mod rotation;

use std::sync::Arc;

pub use identity::Identity;
use rustls::crypto::CryptoProvider;

/// ring, which kube and rcgen use too.
#[expect(deprecated, reason = "it lacks post-quantum key exchange, and is otherwise sound")]
pub fn crypto() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
