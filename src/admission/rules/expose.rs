//! The ports of a NodePort or load balancer.

use std::fmt::Display;

use super::Subject;
use crate::admission::{Findings, Rule};
use crate::k3k::spec::Ports;
use crate::k3k::{Exposure, NODE_PORTS, annotations, names};
use crate::text::quoted;

const SERVER_PORT: i64 = 443;
const ETCD_PORT: i64 = 2379;
const HIGHEST_PORT: i64 = 65535;
const PER_SERVER_FIELD: &str = "metadata.annotations[k3k-gate.io/per-server-port]";

pub fn one_kind(subject: &Subject<'_>, found: &mut Findings) {
    let Some(expose) = &subject.spec.expose else { return };
    if expose.kinds().nth(1).is_some() {
        let problem =
            format!("{} exclude each other", expose.kinds().collect::<Vec<_>>().join(" and "));
        found.add(Rule::ExposeConflict, "spec.expose", problem, "keep one");
    }
}

pub fn node_port(subject: &Subject<'_>, found: &mut Findings) {
    const SERVER: &str = "spec.expose.nodePort.serverPort";
    const ETCD: &str = "spec.expose.nodePort.etcdPort";
    per_server_annotation(subject, found);
    let Exposure::NodePort(ports) = subject.cluster.exposure() else { return };

    let dropped =
        |port| format!("{port} is outside 30000-32767, and k3k would silently drop the port");
    if let Some(port) = ports.server_port.filter(|port| !NODE_PORTS.contains(port)) {
        found.add(
            Rule::PortRange,
            SERVER,
            dropped(port),
            "choose one in that range, or leave it out for a free one",
        );
    }
    match ports.etcd_port.filter(|port| !NODE_PORTS.contains(port)) {
        Some(port @ 1..) => {
            _ = found.add(
                Rule::EtcdPort,
                ETCD,
                dropped(port),
                "choose one in that range, or 0 for none",
            )
        }
        Some(port) => etcd_unreachable(subject, ETCD, port, found),
        None => {}
    }

    let per_server = subject.cluster.per_server_port().filter(|_| subject.cluster.is_hcp());
    let requests = [
        (SERVER, ports.server_port, names::SERVICE),
        (ETCD, ports.etcd_port, names::SERVICE),
        (PER_SERVER_FIELD, per_server.map(i64::from), names::PER_SERVER_SERVICE),
    ];
    for (position, (field, port, service)) in requests.into_iter().enumerate() {
        let Some(port) = port.filter(|port| NODE_PORTS.contains(port)) else { continue };
        let twin = requests.iter().take(position).find(|(_, earlier, _)| *earlier == Some(port));
        let holder = twin
            .map(|(field, ..)| (*field).to_owned())
            .or_else(|| holder_on_host(subject, port, service));
        if let Some(holder) = holder {
            found
                .add(
                    Rule::PortConflict,
                    field,
                    format!("{port} is taken by {holder}"),
                    "choose another port",
                )
                .about(port);
        }
    }
}

/// Who else has `port`. Other namespaces are not named: the requester may have no right to see them.
fn holder_on_host(subject: &Subject<'_>, port: i64, own_service: &str) -> Option<String> {
    let (port, name) = (u16::try_from(port).ok()?, subject.cluster.name());
    let tables = [
        ("Cluster", &subject.host.clusters, subject.key(name)),
        ("Service", &subject.host.services, subject.key(&names::derived(name, own_service))),
    ];
    tables.into_iter().find_map(|(kind, table, own_key)| {
        let holder = table.as_ref()?.holders(port).find(|key| *key != own_key)?;
        Some(match holder.strip_prefix(&subject.key("")) {
            Some(neighbour) => format!("the {kind} {}", quoted(neighbour)),
            None => format!("a {kind} in another namespace"),
        })
    })
}

fn per_server_annotation(subject: &Subject<'_>, found: &mut Findings) {
    let cluster = subject.cluster;
    let Some(typed) = cluster.annotation(annotations::PER_SERVER_PORT) else { return };
    if cluster.per_server_port().is_none() {
        let problem = format!("{} is not a node port", quoted(typed));
        found.add(Rule::PortRange, PER_SERVER_FIELD, problem, "write a number from 30000 to 32767");
    } else if !cluster.is_hcp() || !matches!(cluster.exposure(), Exposure::NodePort(_)) {
        let problem = "this annotation works only for an hcp cluster on a NodePort";
        found.add(Rule::FieldIgnored, PER_SERVER_FIELD, problem, "remove it");
    }
}

pub fn load_balancer(subject: &Subject<'_>, found: &mut Findings) {
    const SERVER: &str = "spec.expose.loadBalancer.serverPort";
    const ETCD: &str = "spec.expose.loadBalancer.etcdPort";
    let Exposure::LoadBalancer(Ports { server_port, etcd_port }) = subject.cluster.exposure()
    else {
        return;
    };
    let (server, etcd) = (server_port.unwrap_or(SERVER_PORT), etcd_port.unwrap_or(ETCD_PORT));

    if !(1..=HIGHEST_PORT).contains(&server) {
        let problem = format!("{server} is outside 1-65535, and the API would get no port");
        found.add(Rule::PortRange, SERVER, problem, "leave it out to use 443");
    } else if server == etcd {
        let field = if etcd_port.is_some() { ETCD } else { SERVER };
        found.add(
            Rule::PortConflict,
            field,
            format!("{server} would serve both the API and etcd"),
            "leave it out",
        );
    } else if server != SERVER_PORT {
        let problem = format!(
            "{server} replaces port 443, which k3k itself dials, so provisioning may stall"
        );
        found.add(Rule::LbPort, SERVER, problem, "leave it out");
    }

    if etcd > HIGHEST_PORT {
        found.add(
            Rule::PortRange,
            ETCD,
            format!("{etcd} is above 65535"),
            "leave it out, or write 0 for none",
        );
    } else if etcd > 0 && subject.spec.servers == 1 {
        let problem = format!(
            "the load balancer would publish etcd on port {etcd}, which one server does not need"
        );
        found.add(Rule::EtcdExposed, ETCD, problem, "set etcdPort: 0");
    } else if etcd != ETCD_PORT {
        etcd_unreachable(subject, ETCD, etcd, found);
    }
}

fn etcd_unreachable(subject: &Subject<'_>, field: &str, port: impl Display, found: &mut Findings) {
    if subject.spec.servers > 1 && !subject.has_external_datastore() {
        let problem = format!(
            "{port} takes port 2379 off the Service, and k3k needs it to remove etcd members"
        );
        found.add(Rule::EtcdPort, field, problem, "leave it out with several servers");
    }
}
