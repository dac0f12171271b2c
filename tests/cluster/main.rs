//! The real binary against real API servers on loopback. One test binary, since each costs a link.

#![allow(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod support;

mod addons;
mod admission;
mod cli;
mod cluster_api;
mod hcp;
mod operation;
mod private_access;
