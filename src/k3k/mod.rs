//! k3k's `Cluster` as we read it, its effective values, and the names that k3k derives from it.

pub mod annotations;
mod cluster;
mod effective;
pub mod names;
mod quantity;
mod ranges;
mod san;
pub mod spec;
pub mod syntax;

pub use cluster::{API_VERSION, Cluster, GROUP, KIND, without_nulls};
pub use effective::{Exposure, Mode, NODE_PORTS};
pub use quantity::Quantity;
pub use ranges::{Family, Ranges};
pub use san::{San, SanError, is_dialable};
