//! The Ingress that k3k would create.

use super::Subject;
use crate::admission::{Findings, Rule};
use crate::k3k::{Exposure, San, syntax};
use crate::k3s::flags::parse_bool;
use crate::text::quoted;

pub fn hosts(subject: &Subject<'_>, found: &mut Findings) {
    if !matches!(subject.cluster.exposure(), Exposure::Ingress(_)) {
        return;
    }
    let mut has_host = false;
    for (index, entry) in subject.spec.tls_sans.iter().enumerate() {
        if matches!(San::parse(entry), Ok(San::Ip(_))) {
            continue;
        }
        has_host = true;
        // What is no SAN at all has a finding already.
        let is_san = entry.split(',').all(|part| San::parse(part).is_ok());
        if is_san && !syntax::is_dns_subdomain(entry.strip_prefix("*.").unwrap_or(entry)) {
            let problem = format!(
                "{} is not a valid Ingress host, and k3k makes one of every name here",
                quoted(entry)
            );
            let fix = "write one name of lower-case letters, digits, hyphens and dots";
            found
                .add(Rule::IngressHost, format!("spec.tlsSANs[{index}]"), problem, fix)
                .about(entry);
        }
    }
    if !has_host {
        let problem = "an Ingress needs a DNS name for its host, and there is none here";
        found.add(Rule::IngressHost, "spec.tlsSANs", problem, "add one, such as api.example.com");
    }
}

pub fn passthrough(subject: &Subject<'_>, found: &mut Findings) {
    let Exposure::Ingress(ingress) = subject.cluster.exposure() else { return };
    if ingress.class().contains("traefik") {
        let problem = "Traefik cannot pass TLS through on an Ingress, so client certificates would not arrive";
        let fix = "use nodePort or loadBalancer, or an IngressRouteTCP of your own";
        found.add(Rule::IngressPassthrough, "spec.expose.ingress.ingressClassName", problem, fix);
        return;
    }
    let mut expect = |name: &str, is_right: fn(&str) -> bool, right: &str, effect: &str| {
        let key = format!("nginx.ingress.kubernetes.io/{name}");
        let problem = match ingress.annotations.get(&key) {
            Some(value) if !is_right(value) => {
                format!("{} {effect}", quoted(value))
            }
            None if name == "ssl-passthrough" && ingress.class() == "nginx" => {
                "without it nginx ends TLS itself".into()
            }
            _ => return,
        };
        let field = format!("spec.expose.ingress.annotations[{key}]");
        found.add(Rule::IngressPassthrough, field, problem, format!("set it to \"{right}\""));
    };
    expect(
        "ssl-passthrough",
        |value| parse_bool(value) == Some(true),
        "true",
        "makes nginx end TLS itself, so client certificates would not arrive",
    );
    expect("backend-protocol", is_nginx_protocol, "HTTPS", "is no protocol that nginx knows");
    expect(
        "ssl-redirect",
        |value| parse_bool(value).is_some(),
        "true",
        "is not a boolean, so nginx ignores it",
    );
}

fn is_nginx_protocol(value: &str) -> bool {
    let protocols = ["HTTP", "HTTPS", "AUTO_HTTP", "GRPC", "GRPCS", "FCGI"];
    protocols.iter().any(|protocol| protocol.eq_ignore_ascii_case(value.trim()))
}
