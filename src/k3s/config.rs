//! A K3s server's `config.yaml`, key for key as k3k renders it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::net::IpAddr;

use crate::k3k::{Cluster, Mode, names};

/// The key of the file in k3k's config Secrets.
pub const SECRET_KEY: &str = "config.yaml";

/// What k3k falls back on in shared mode when it cannot find the host's service range.
const FALLBACK_SERVICE_CIDR: &str = "10.43.0.0/16";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Server {
    First,
    Joining,
}

impl Server {
    /// The Secret in which k3k keeps this server's config.
    pub fn secret_name(self, cluster: &str) -> String {
        let suffix = match self {
            Self::First => names::INIT_SERVER_CONFIG,
            Self::Joining => names::SERVER_CONFIG,
        };
        names::derived(cluster, suffix)
    }
}

/// What the config needs beyond the Cluster. Whatever is unknown is left out.
#[derive(Clone, Copy, Default)]
pub struct Inputs<'a> {
    pub service_ip: Option<IpAddr>,
    pub token: Option<&'a str>,
    pub host_service_cidr: Option<&'a str>,
}

#[derive(Clone, Eq, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Setting {
    Flag(bool),
    Text(String),
    List(Vec<String>),
}

/// The file's keys and values. It has no `Debug`, because it may hold the token.
#[derive(serde::Serialize)]
pub struct ServerConfig(BTreeMap<&'static str, Setting>);

impl ServerConfig {
    pub fn render(cluster: &Cluster, server: Server, inputs: Inputs<'_>) -> Self {
        let service_cidr = cluster.service_cidr().or(inputs.host_service_cidr);
        let mut config = Self(BTreeMap::from([("cluster-init", Setting::Flag(true))]));
        config.text("cluster-cidr", cluster.pod_cidr());
        config.text("service-cidr", service_cidr.unwrap_or(FALLBACK_SERVICE_CIDR));
        config.text("cluster-dns", &cluster.spec.cluster_dns);
        config.text("token", inputs.token.unwrap_or_default());
        config.list("tls-san", certificate_names(cluster, inputs.service_ip));
        if let (Server::Joining, Some(ip)) = (server, inputs.service_ip) {
            // k3k does not bracket an IPv6 address here, and this must equal what k3k writes.
            config.text("server", &format!("https://{ip}"));
        }
        match cluster.mode() {
            Some(Mode::Shared) => {
                config.0.insert("disable-agent", Setting::Flag(true));
                config.text("egress-selector-mode", "disabled");
                config.list("disable", ["servicelb", "traefik", "metrics-server", "local-storage"]);
            }
            Some(Mode::Hcp) => {
                config.0.insert("disable-agent", Setting::Flag(true));
                config.text("egress-selector-mode", "cluster");
                config.list("kube-apiserver-arg", ["endpoint-reconciler-type=none"]);
            }
            Some(Mode::Virtual) | None => {}
        }
        config
    }

    /// Every string is quoted, because K3s reads YAML 1.1, where `no` and `0644` are not text.
    pub fn to_yaml(&self) -> String {
        let mut yaml = String::with_capacity(512);
        for (key, setting) in &self.0 {
            yaml.push_str(key);
            match setting {
                Setting::Flag(on) => yaml.push_str(if *on { ": true\n" } else { ": false\n" }),
                Setting::Text(text) => {
                    yaml.push_str(": ");
                    push_quoted_line(&mut yaml, text);
                }
                Setting::List(items) => {
                    yaml.push_str(":\n");
                    for item in items {
                        yaml.push_str("- ");
                        push_quoted_line(&mut yaml, item);
                    }
                }
            }
        }
        yaml
    }

    fn text(&mut self, key: &'static str, text: &str) {
        if !text.is_empty() {
            self.0.insert(key, Setting::Text(text.to_owned()));
        }
    }

    fn list(&mut self, key: &'static str, items: impl IntoIterator<Item = impl Into<String>>) {
        let items: Vec<String> = items.into_iter().map(Into::into).collect();
        if !items.is_empty() {
            self.0.insert(key, Setting::List(items));
        }
    }
}

fn certificate_names(cluster: &Cluster, service_ip: Option<IpAddr>) -> BTreeSet<String> {
    let mut sans: BTreeSet<_> = cluster.spec.tls_sans.iter().cloned().collect();
    sans.extend(service_ip.map(|ip| ip.to_string()));
    if !cluster.name().is_empty() {
        let service = names::derived(cluster.name(), names::SERVICE);
        if !cluster.namespace().is_empty() {
            sans.insert(format!("{service}.{}", cluster.namespace()));
        }
        sans.insert(service);
    }
    sans
}

/// Only printable ASCII goes out as it is: YAML 1.1 takes some other characters for line breaks.
fn push_quoted_line(yaml: &mut String, text: &str) {
    yaml.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => yaml.extend(['\\', c]),
            ' '..='~' => yaml.push(c),
            // Writing to a String cannot fail.
            '\0'..='\u{ffff}' => _ = write!(yaml, "\\u{:04X}", u32::from(c)),
            _ => _ = write!(yaml, "\\U{:08X}", u32::from(c)),
        }
    }
    yaml.push_str("\"\n");
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn rendered(spec: &str, server: Server) -> Value {
        let inputs = Inputs {
            service_ip: "10.43.7.7".parse().ok(),
            token: Some("0644"),
            host_service_cidr: Some("10.96.0.0/12"),
        };
        let yaml = ServerConfig::render(&Cluster::with_spec(spec), server, inputs).to_yaml();
        serde_saphyr::from_str(&yaml).unwrap()
    }

    #[test]
    fn shared_takes_the_hosts_service_range() {
        let expected = json!({
            "cluster-cidr": "10.42.0.0/16", "service-cidr": "10.96.0.0/12", "cluster-init": true,
            "disable-agent": true, "egress-selector-mode": "disabled",
            "disable": ["servicelb", "traefik", "metrics-server", "local-storage"],
            "tls-san": ["10.43.7.7", "k3k-edge-service", "k3k-edge-service.team"], "token": "0644",
        });
        assert_eq!(rendered("{}", Server::First), expected);
    }

    #[test]
    fn a_joining_virtual_server_names_the_service() {
        let expected = json!({
            "cluster-cidr": "10.52.0.0/16", "service-cidr": "10.53.0.0/16", "cluster-init": true,
            "cluster-dns": "10.53.0.53", "server": "https://10.43.7.7", "token": "0644",
            "tls-san": ["10.43.7.7", "a", "k3k-edge-service", "k3k-edge-service.team", "no"],
        });
        let spec = "{mode: virtual, clusterDNS: 10.53.0.53, tlsSANs: ['no', a, a]}";
        assert_eq!(rendered(spec, Server::Joining), expected);
    }

    #[test]
    fn hcp_turns_the_endpoint_reconciler_off_once() {
        let expected = json!({
            "cluster-cidr": "10.60.0.0/16", "service-cidr": "10.53.0.0/16", "cluster-init": true,
            "disable-agent": true, "egress-selector-mode": "cluster", "token": "0644",
            "kube-apiserver-arg": ["endpoint-reconciler-type=none"],
            "tls-san": ["10.43.7.7", "k3k-edge-service", "k3k-edge-service.team"],
        });
        assert_eq!(rendered("{mode: hcp, clusterCIDR: 10.60.0.0/16}", Server::First), expected);
    }
}
