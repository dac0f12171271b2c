//! Our annotations on a Cluster.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Cluster;

/// The first server's `config.yaml`, without what admission cannot know.
pub const K3S_CONFIG: &str = "k3k-gate.io/k3s-config";
/// A hash of that config, the version and `serverArgs`.
pub const CONFIG_HASH: &str = "k3k-gate.io/config-hash";
/// See [`Defaulted`].
pub const DEFAULTED: &str = "k3k-gate.io/defaulted";
/// Set by the user: the NodePort on which each node leads to its own server.
pub const PER_SERVER_PORT: &str = "k3k-gate.io/per-server-port";

/// The key of the SANs in [`Defaulted`].
pub const TLS_SANS: &str = "spec.tlsSANs";

/// The fields that we filled in, as a JSON object from field path to the value that we gave it.
///
/// A field is ours only while it holds that value, so an edit hands it to the user even if the
/// webhook was away at the time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Defaulted(pub BTreeMap<String, Value>);

impl Defaulted {
    /// An annotation that does not parse claims nothing.
    pub fn of(cluster: &Cluster) -> Self {
        let fields = cluster.annotation(DEFAULTED).map(serde_json::from_str);
        Self(fields.and_then(Result::ok).unwrap_or_default())
    }

    pub fn to_annotation(&self) -> String {
        serde_json::to_string(&self.0).unwrap_or_default()
    }
}

impl Cluster {
    /// Whether `spec.tlsSANs` holds what we filled in, and not the user's choice.
    pub fn has_defaulted_sans(&self) -> bool {
        let recorded = Defaulted::of(self).0.remove(TLS_SANS);
        recorded.is_some_and(|sans| sans == Value::from(self.spec.tls_sans.as_slice()))
    }
}
