//! The names that k3k gives to a Cluster's objects, and ours beside them.

use crate::text::sha256_hex;

/// The name of the API server's port in k3k's Service.
pub const SERVER_PORT: &str = "k3s-server-port";

pub const SERVICE: &str = "service";
pub const SERVER: &str = "server";
pub const INGRESS: &str = "ingress";
pub const TOKEN: &str = "token";
pub const KUBECONFIG: &str = "kubeconfig";
pub const SERVER_CONFIG: &str = "server-config";
pub const INIT_SERVER_CONFIG: &str = "init-server-config";
/// Ours: the Secret with the join command.
pub const REGISTRATION: &str = "registration";
/// Ours: the Service on which each node leads to its own server.
pub const PER_SERVER_SERVICE: &str = "per-server";

/// `k3k-<cluster>-<suffix>`, shortened exactly as k3k does.
pub fn derived(cluster: &str, suffix: &str) -> String {
    let parts: Vec<_> = ["k3k", cluster, suffix].into_iter().filter(|p| !p.is_empty()).collect();
    shortened(parts.join("-"))
}

/// Cuts a name of 64 characters or more down to 63, ending in a hash of the whole.
pub fn shortened(name: String) -> String {
    if name.len() < 64 {
        return name;
    }
    // The character before the hyphen must be one that a name may end with.
    let ends_well = |c: &u8| c.is_ascii_lowercase() || c.is_ascii_digit();
    let kept = if name.as_bytes().get(56).is_some_and(ends_well) { 57 } else { 56 };
    let hash = sha256_hex(name.as_bytes());
    format!("{name:.kept$}-{hash:.digits$}", digits = 62 - kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_a_name_of_63_characters() {
        let cluster = "a".repeat(40);
        assert_eq!(
            derived(&cluster, INIT_SERVER_CONFIG),
            format!("k3k-{cluster}-init-server-config")
        );
    }

    #[test]
    fn hashes_a_longer_name() {
        let cluster = "a".repeat(41);
        assert_eq!(
            derived(&cluster, INIT_SERVER_CONFIG),
            format!("k3k-{cluster}-init-server-d9561")
        );
    }

    #[test]
    fn never_cuts_after_a_hyphen() {
        let cluster = "a".repeat(52);
        assert_eq!(derived(&cluster, SERVICE), format!("k3k-{cluster}-cbe020"));
    }
}
