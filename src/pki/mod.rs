//! The webhook's CA and serving certificate.

pub mod issue;
