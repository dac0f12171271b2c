//! Where machines outside the host reach a cluster's API server.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node, Service, ServicePort};
use k8s_openapi::api::networking::v1::Ingress;

use super::status::Failure;
use crate::k3k::{Cluster, Exposure, Family, San, names};
use crate::settings::Defaults;

pub const NO_EXTERNAL_ENDPOINT: &str = "HCPNoExternalEndpoint";

/// The one value behind both the guest's endpoints and the join command.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub route: Route,
    /// A name, or an IP without brackets.
    pub host: String,
    pub port: u16,
    /// Of the guest's primary family. Empty when `host` is a name, which has to be resolved.
    pub ips: BTreeSet<IpAddr>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Route {
    NodePort,
    LoadBalancer,
    Ingress,
}

/// The live objects that expose a cluster.
#[derive(Default)]
pub struct Exposed {
    pub service: Option<Arc<Service>>,
    pub ingress: Option<Arc<Ingress>>,
    /// Needed only when we defaulted the SANs.
    pub nodes: Vec<Arc<Node>>,
}

impl Endpoint {
    pub fn of(cluster: &Cluster, exposed: &Exposed, defaults: &Defaults) -> Result<Self, Failure> {
        let absent = |message: String| Failure::problem(NO_EXTERNAL_ENDPOINT, message);
        let name = names::derived(cluster.name(), names::SERVICE);
        let service = exposed.service.as_deref();
        let service =
            service.ok_or_else(|| absent(format!("k3k has not made Service {name} yet")))?;
        let port = server_port(service).ok_or_else(|| {
            absent(format!(
                "Service {name} has no port {}; correct serverPort in spec.expose",
                names::SERVER_PORT
            ))
        })?;
        let kind = service.spec.as_ref().and_then(|spec| spec.type_.as_deref());
        let (route, port, hosts) = match (kind, cluster.exposure()) {
            (Some("NodePort"), _) => {
                let hosts = node_port_hosts(cluster, service, &exposed.nodes, defaults);
                (Route::NodePort, port.node_port, hosts)
            }
            (Some("LoadBalancer"), _) => {
                (Route::LoadBalancer, Some(port.port), balancer_hosts(service))
            }
            (_, Exposure::Ingress(_)) => {
                (Route::Ingress, Some(443), ingress_hosts(exposed.ingress.as_deref()))
            }
            _ => {
                return Err(absent(format!(
                    "Service {name} is reachable only inside the host; set spec.expose.nodePort or \
                     spec.expose.loadBalancer"
                )));
            }
        };
        let port = port.and_then(|port| port.try_into().ok());
        (port.and_then(|port| Self::choose(route, &hosts, port, cluster.primary_family())))
            .ok_or_else(|| absent(why_no_host(route, cluster)))
    }

    fn choose(route: Route, hosts: &[San<'_>], port: u16, family: Family) -> Option<Self> {
        let ip_of = |host: &San<'_>| match *host {
            San::Ip(ip) => Some(ip),
            _ => None,
        };
        let fits = |host: &&San<'_>| ip_of(host).is_none_or(|ip| Family::of(ip) == family);
        let host = hosts.iter().find(fits).or(hosts.first())?;
        // A load balancer's addresses are equals. SANs are not: only the chosen one is known to work.
        let peers = match (route, host) {
            (Route::LoadBalancer, San::Ip(_)) => hosts,
            _ => std::slice::from_ref(host),
        };
        let ips = peers.iter().filter(fits).filter_map(ip_of).collect();
        Some(Self { route, host: host.to_string(), port, ips })
    }

    /// The host, unless it is an IP.
    pub fn name(&self) -> Option<&str> {
        self.host.parse::<IpAddr>().is_err().then_some(&self.host)
    }

    pub fn url(&self) -> String {
        let Self { host, port, .. } = self;
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        if *port == 443 { format!("https://{host}") } else { format!("https://{host}:{port}") }
    }
}

/// The API server's address on the host's own network.
pub fn inside_host(service: &Service) -> Option<SocketAddr> {
    Some((cluster_ip(service)?, server_port(service)?.port.try_into().ok()?).into())
}

/// `None` for a headless Service, and for one that is only an external name.
pub fn cluster_ip(service: &Service) -> Option<IpAddr> {
    service.spec.as_ref()?.cluster_ip.as_ref()?.parse().ok()
}

/// By name: k3k drops a port that is out of range, and the first one is then etcd's.
pub fn server_port(service: &Service) -> Option<&ServicePort> {
    let mut ports = service.spec.as_ref()?.ports.iter().flatten();
    ports.find(|port| port.name.as_deref() == Some(names::SERVER_PORT))
}

/// A Ready node's addresses, the external ones first. A node that is not Ready has none.
pub fn ready_addresses(node: &Node) -> Vec<San<'_>> {
    let status = node.status.as_ref().filter(|status| {
        status.conditions.iter().flatten().any(|c| c.type_ == "Ready" && c.status == "True")
    });
    let mut addresses: Vec<_> = status.iter().flat_map(|s| s.addresses.iter().flatten()).collect();
    addresses.sort_by_key(|address| !address.type_.starts_with("External"));
    dialable(addresses.into_iter().map(|address| &address.address))
}

pub fn balancer_hosts(service: &Service) -> Vec<San<'_>> {
    let balancer = service.status.as_ref().and_then(|status| status.load_balancer.as_ref());
    let entries = balancer.into_iter().flat_map(|balancer| balancer.ingress.iter().flatten());
    dialable(entries.flat_map(|entry| entry.ip.iter().chain(&entry.hostname)))
}

fn ingress_hosts(ingress: Option<&Ingress>) -> Vec<San<'_>> {
    let rules = ingress.and_then(|ingress| ingress.spec.as_ref()?.rules.as_ref());
    dialable(rules.into_iter().flatten().filter_map(|rule| rule.host.as_ref()))
}

fn node_port_hosts<'a>(
    cluster: &'a Cluster,
    service: &Service,
    nodes: &[Arc<Node>],
    defaults: &Defaults,
) -> Vec<San<'a>> {
    let cluster_ip = cluster_ip(service);
    let service_name = names::derived(cluster.name(), names::SERVICE);
    let is_internal = |san: &San<'_>| match *san {
        San::Ip(ip) => Some(ip) == cluster_ip,
        San::Name(name) | San::Wildcard(name) => {
            let in_namespace = format!("{service_name}.{}", cluster.namespace());
            [&service_name, &in_namespace, "kubernetes", "kubernetes.default"].contains(&name)
                || name.ends_with(".svc")
                || name.ends_with(".cluster.local")
        }
    };
    let mut hosts: Vec<_> =
        cluster.sans().filter(|san| san.is_dialable() && !is_internal(san)).collect();
    if cluster.has_defaulted_sans() {
        let mut live = dialable(defaults.addresses.iter().map(|address| &address.0));
        live.extend(nodes.iter().flat_map(|node| ready_addresses(node)));
        hosts.retain(|host| live.contains(host));
    }
    hosts
}

fn dialable<'a>(hosts: impl Iterator<Item = &'a String>) -> Vec<San<'a>> {
    hosts.filter_map(|host| San::parse(host).ok()).filter(|host| host.is_dialable()).collect()
}

fn why_no_host(route: Route, cluster: &Cluster) -> String {
    let derived = |suffix| names::derived(cluster.name(), suffix);
    match route {
        Route::NodePort if cluster.has_defaulted_sans() => {
            "no address in spec.tlsSANs belongs to a Ready node any more; list one that does".into()
        }
        Route::NodePort => {
            "spec.tlsSANs has no address that a worker could dial; add a host node's".into()
        }
        Route::LoadBalancer => format!(
            "the load balancer of Service {} is pending; if the host has none, use \
             spec.expose.nodePort",
            derived(names::SERVICE)
        ),
        Route::Ingress => format!(
            "Ingress {} is missing or has no host; add a DNS name to spec.tlsSANs",
            derived(names::INGRESS)
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k3k::annotations;

    fn object<T: serde::de::DeserializeOwned>(yaml: &str) -> Arc<T> {
        Arc::new(serde_saphyr::from_str(yaml).unwrap())
    }

    fn exposed(kind: &str, balancer: &str) -> Exposed {
        let service = object(&format!(
            "{{spec: {{type: {kind}, clusterIP: 10.43.0.9, ports: [{{name: k3s-etcd-port, port: 2379, \
             nodePort: 30001}}, {{name: k3s-server-port, port: 443, nodePort: 30443}}]}}, \
             status: {{loadBalancer: {{ingress: {balancer}}}}}}}"
        ));
        Exposed { service: Some(service), ..Exposed::default() }
    }

    /// The URL and the IPs, or the reason why there are none.
    fn shown(cluster: &Cluster, exposed: &Exposed) -> String {
        match Endpoint::of(cluster, exposed, &Defaults::default()) {
            Ok(endpoint) => format!("{} {:?}", endpoint.url(), endpoint.ips),
            Err(failure) => failure.to_string(),
        }
    }

    #[test]
    fn a_node_port_takes_the_first_san_that_a_worker_could_dial() {
        for (spec, expected) in [
            (
                "{tlsSANs: [localhost, 10.43.0.9, a.b.svc, '*.a.b', 'fd00::1', 192.0.2.1, 192.0.2.2]}",
                "https://192.0.2.1:30443 {192.0.2.1}",
            ),
            ("{tlsSANs: [api.example.com, 192.0.2.1]}", "https://api.example.com:30443 {}"),
            (
                "{tlsSANs: ['fd00::1'], serviceCIDR: 'fd01::/112'}",
                "https://[fd00::1]:30443 {fd00::1}",
            ),
            ("{tlsSANs: [127.0.0.1, 169.254.0.1]}", "spec.tlsSANs has no address"),
        ] {
            let shown = shown(&Cluster::with_spec(spec), &exposed("NodePort", "[]"));
            assert!(shown.starts_with(expected), "{spec}: {shown}");
        }
    }

    #[test]
    fn a_defaulted_san_must_still_be_a_ready_nodes() {
        let mut cluster = Cluster::with_spec("{tlsSANs: [192.0.2.1, 192.0.2.2, 192.0.2.3]}");
        let record = r#"{"spec.tlsSANs":["192.0.2.1","192.0.2.2","192.0.2.3"]}"#;
        cluster.metadata.annotations =
            Some([(annotations::DEFAULTED.into(), record.into())].into());
        let node = |ip, ready| {
            object(&format!(
                "status: {{addresses: [{{type: InternalIP, address: {ip}}}], \
                 conditions: [{{type: Ready, status: '{ready}'}}]}}"
            ))
        };
        let mut exposed = exposed("NodePort", "[]");
        exposed.nodes = vec![node("192.0.2.2", "False"), node("192.0.2.3", "True")];
        assert_eq!(shown(&cluster, &exposed), "https://192.0.2.3:30443 {192.0.2.3}");
        exposed.nodes.pop();
        assert!(shown(&cluster, &exposed).contains("Ready node"));
    }

    #[test]
    fn a_load_balancer_is_pending_until_it_has_an_address() {
        let shown = |status| shown(&Cluster::with_spec("{}"), &exposed("LoadBalancer", status));
        assert!(shown("[]").contains("pending"));
        assert_eq!(shown("[{hostname: lb.example.com}]"), "https://lb.example.com {}");
        assert_eq!(
            shown("[{ip: 'fd00::1'}, {ip: 192.0.2.2}, {ip: 192.0.2.1}]"),
            "https://192.0.2.2 {192.0.2.1, 192.0.2.2}"
        );
    }

    #[test]
    fn a_cluster_ip_counts_only_behind_an_ingress() {
        let mut exposed = exposed("ClusterIP", "[]");
        exposed.ingress = Some(object("spec: {rules: [{host: '*.a.b'}, {host: api.example.com}]}"));
        assert!(shown(&Cluster::with_spec("{}"), &exposed).contains("only inside the host"));
        let cluster = Cluster::with_spec("{expose: {ingress: {}}}");
        assert_eq!(shown(&cluster, &exposed), "https://api.example.com {}");
    }
}
