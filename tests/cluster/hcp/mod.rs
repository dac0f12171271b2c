//! The hcp reconciler, with a host and a guest.
