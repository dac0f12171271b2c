//! What a Cluster means after k3k's own defaults.

use std::fmt;
use std::ops::RangeInclusive;

use super::spec::{Ingress, Ports};
use super::{Cluster, Family, Ranges, San, annotations, names};
use crate::k3s::K3sVersion;
use crate::text::plain;

/// k3k drops a node port outside this range from the Service, whatever the host allows.
pub const NODE_PORTS: RangeInclusive<i64> = 30000..=32767;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Mode {
    Shared,
    Virtual,
    Hcp,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Shared, Self::Virtual, Self::Hcp];

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|mode| mode.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Shared => "shared",
            Self::Virtual => "virtual",
            Self::Hcp => "hcp",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// How the API server is reached from outside the host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exposure<'a> {
    None,
    NodePort(&'a Ports),
    LoadBalancer(&'a Ports),
    Ingress(&'a Ingress),
}

impl Cluster {
    /// `None` for a mode that k3k does not have.
    pub fn mode(&self) -> Option<Mode> {
        match self.spec.mode.as_str() {
            "" => Some(Mode::Shared),
            mode => Mode::parse(mode),
        }
    }

    pub fn is_hcp(&self) -> bool {
        self.mode() == Some(Mode::Hcp)
    }

    /// The CRD allows one kind at most; given several, this is k3k's order of precedence.
    pub fn exposure(&self) -> Exposure<'_> {
        let Some(expose) = &self.spec.expose else {
            return Exposure::None;
        };
        (expose.load_balancer.as_ref().map(Exposure::LoadBalancer))
            .or(expose.node_port.as_ref().map(Exposure::NodePort))
            .or(expose.ingress.as_ref().map(Exposure::Ingress))
            .unwrap_or(Exposure::None)
    }

    /// The K3s version that the servers run: the spec's, else the host's as k3k recorded it.
    pub fn version(&self) -> Option<K3sVersion> {
        match self.spec.version.as_str() {
            "" => K3sVersion::from_host_version(&self.status.host_version),
            tag => K3sVersion::from_image_tag(tag),
        }
    }

    /// The pod range as k3k writes it into the K3s config.
    pub fn pod_cidr(&self) -> &str {
        match (self.spec.cluster_cidr.as_str(), self.mode()) {
            ("", Some(Mode::Shared)) => "10.42.0.0/16",
            ("", _) => "10.52.0.0/16",
            (given, _) => given,
        }
    }

    /// The service range as k3k writes it into the K3s config. `None` in shared mode until k3k
    /// has looked up the host's.
    pub fn service_cidr(&self) -> Option<&str> {
        match (self.spec.service_cidr.as_str(), self.mode()) {
            ("", Some(Mode::Shared)) => {
                Some(self.status.service_cidr.as_str()).filter(|cidr| !cidr.is_empty())
            }
            ("", _) => Some("10.53.0.0/16"),
            (given, _) => Some(given),
        }
    }

    /// The family of the guest's first service range, and so of its `kubernetes` Service.
    pub fn primary_family(&self) -> Family {
        let ranges = self.service_cidr().and_then(|cidr| Ranges::parse(cidr).ok());
        ranges.map_or(Family::V4, |ranges| Family::of(ranges.primary().addr()))
    }

    /// The valid entries of `spec.tlsSANs`, in order. K3s splits an entry at commas.
    pub fn sans(&self) -> impl Iterator<Item = San<'_>> {
        let parts = self.spec.tls_sans.iter().flat_map(|entry| entry.split(','));
        parts.filter_map(|part| San::parse(part).ok())
    }

    /// k3k undoes `kubectl rollout restart` at once, and takes each deleted pod out of etcd.
    pub fn how_to_restart(&self) -> String {
        let servers = names::derived(self.name(), names::SERVER);
        let command =
            format!("kubectl -n {} delete pod {}-0", plain(self.namespace()), plain(&servers));
        match (self.spec.servers > 1, self.spec.persistence.is_dynamic()) {
            (true, _) => format!("restart the servers one at a time, starting with: {command}"),
            (false, true) => format!("restart the server: {command}"),
            (false, false) => {
                format!("restart the server, which has no volume and loses its data: {command}")
            }
        }
    }

    /// The port in the per-server annotation, if it is one that a NodePort can have.
    pub fn per_server_port(&self) -> Option<u16> {
        let port: u16 = self.annotation(annotations::PER_SERVER_PORT)?.parse().ok()?;
        NODE_PORTS.contains(&port.into()).then_some(port)
    }
}
