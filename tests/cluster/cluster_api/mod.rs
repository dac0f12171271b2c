//! Cluster API: machines that join a hosted control plane by themselves.
