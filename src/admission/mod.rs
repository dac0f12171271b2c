//! The verdict on a Cluster: `(new, old, host facts, settings) -> findings`.

pub mod facts;
