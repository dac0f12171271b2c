//! Safe clients for guest API servers.
