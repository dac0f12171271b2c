//! Whether workers could join a hosted control plane, and stay joined.

use super::Subject;
use crate::admission::{Findings, Rule};
use crate::k3k::{Exposure, Family, San, annotations};
use crate::text::quoted;

const SANS: &str = "spec.tlsSANs";

pub fn check(subject: &Subject<'_>, found: &mut Findings) {
    let cluster = subject.cluster;
    if !cluster.is_hcp() {
        return;
    }
    match cluster.exposure() {
        Exposure::None => {
            let problem = "no worker outside the host can reach this control plane";
            found.add(
                Rule::HcpNotExposed,
                "spec.expose",
                problem,
                "set expose.nodePort or expose.loadBalancer",
            );
        }
        Exposure::Ingress(_) => {
            let problem = "an Ingress routes by SNI, which K3s agents and pods do not send";
            found.add(
                Rule::HcpIngress,
                "spec.expose.ingress",
                problem,
                "use nodePort or loadBalancer for workers",
            );
        }
        Exposure::NodePort(_) => node_port_address(subject, found),
        Exposure::LoadBalancer(_) => {}
    }
    address_family(subject, found);
    shared_address(subject, found);
    if !subject.spec.persistence.is_dynamic() && !subject.has_external_datastore() {
        let problem = "with no volume, a restart of the control plane orphans every worker";
        found.add(
            Rule::HcpEphemeral,
            "spec.persistence.type",
            problem,
            "write \"dynamic\", or use an external datastore",
        );
    }
}

fn node_port_address(subject: &Subject<'_>, found: &mut Findings) {
    let mut dialable = subject.cluster.sans().filter(|san| san.is_dialable());
    let fix = "add the IP at which workers reach a host node";
    match (dialable.next(), subject.spec.tls_sans.first()) {
        (None, None) if subject.host.nodes.is_none() => {
            let problem =
                "there is no address for workers, unless the webhook fills in the nodes' own";
            found.add(Rule::HcpNoAddress, SANS, problem, fix).warn_if(true);
        }
        (None, None) => {
            _ = found
                .add(Rule::HcpNoAddress, SANS, "there is no address for workers to dial", fix)
                .about(())
        }
        (None, Some(first)) => {
            let shown = if San::parse(first).is_ok() {
                format!("{} or ", quoted(first))
            } else {
                String::new()
            };
            found
                .add(
                    Rule::HcpNoAddress,
                    SANS,
                    format!("a worker could not dial {shown}anything listed here"),
                    fix,
                )
                .about(());
        }
        (Some(San::Name(name)), _) if !dialable.any(|san| matches!(san, San::Ip(_))) => {
            let problem = format!(
                "agents dial the IP behind {} and check the certificate against that IP",
                quoted(name)
            );
            found.add(Rule::HcpAddressSan, SANS, problem, "add the IP too");
        }
        (Some(_), _) => {}
    }
}

fn address_family(subject: &Subject<'_>, found: &mut Findings) {
    let cluster = subject.cluster;
    let family = cluster.primary_family();
    if matches!(cluster.exposure(), Exposure::NodePort(_) | Exposure::LoadBalancer(_))
        && let Some(San::Ip(ip)) = cluster.sans().find(|san| san.is_dialable())
        && Family::of(ip) != family
    {
        let problem =
            format!("{ip} comes first, and cannot back the guest's {family} kubernetes Service");
        found.add(Rule::HcpAddressFamily, SANS, problem, format!("put an {family} address first"));
    }
}

fn shared_address(subject: &Subject<'_>, found: &mut Findings) {
    let servers = subject.spec.servers;
    let fix = match subject.cluster.exposure() {
        _ if servers < 2 => return,
        Exposure::None => return,
        Exposure::NodePort(_) if subject.cluster.per_server_port().is_some() => return,
        Exposure::NodePort(_) => {
            format!("set the annotation {} to a free node port", annotations::PER_SERVER_PORT)
        }
        _ => format!(
            "use one server, or a NodePort with the annotation {}",
            annotations::PER_SERVER_PORT
        ),
    };
    let problem =
        format!("with {servers} servers behind one address, most logs and exec calls fail");
    found.add(Rule::HcpSharedAddress, "spec.servers", problem, fix).about(());
}
