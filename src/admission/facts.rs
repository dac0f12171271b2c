//! What is known about the host. An unknown fact is never treated as a wrong one.

#[derive(Debug, Default)]
pub struct HostFacts {}
