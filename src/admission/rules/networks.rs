//! The pod and service ranges, and the DNS address.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::Subject;
use crate::admission::facts::overlap;
use crate::admission::{Findings, Rule};
use crate::k3k::{Family, Mode, Ranges};
use crate::text::quoted;

const PODS: &str = "spec.clusterCIDR";
const SERVICES: &str = "spec.serviceCIDR";

pub fn given_ranges(subject: &Subject<'_>, found: &mut Findings) {
    for (field, text) in
        [(PODS, &subject.spec.cluster_cidr), (SERVICES, &subject.spec.service_cidr)]
    {
        match Ranges::parse(text) {
            _ if text.is_empty() => {}
            Err(error) => _ = found.add(Rule::CidrInvalid, field, &error, error.fix()),
            Ok(ranges) => {
                for range in ranges.iter().filter(|range| *range != range.trunc()) {
                    let problem =
                        format!("{range} has host bits set, and really means {}", range.trunc());
                    found.add(Rule::CidrHostBits, field, problem, "write that, or a longer prefix");
                }
            }
        }
    }
    for range in subject.pod_ranges.into_iter().flat_map(Ranges::iter) {
        pod_range_size(subject, range, found);
    }
    if !subject.spec.service_cidr.is_empty() {
        for range in subject.service_ranges.into_iter().flat_map(Ranges::iter) {
            service_range_size(subject, range, found);
        }
    }
}

fn pod_range_size(subject: &Subject<'_>, range: IpNet, found: &mut Findings) {
    let setting = |key| subject.server_args.component_setting("kube-controller-manager-arg", key);
    let (key, default) = match range {
        IpNet::V4(_) => ("node-cidr-mask-size-ipv4", "24"),
        IpNet::V6(_) => ("node-cidr-mask-size-ipv6", "64"),
    };
    let node_prefix = setting(key).or(setting("node-cidr-mask-size")).unwrap_or(default);
    let Ok(node_prefix) = node_prefix.parse::<u8>() else { return };
    if setting("allocate-node-cidrs") == Some("false") {
        return;
    }
    match node_prefix.checked_sub(range.prefix_len()) {
        None => {
            let problem =
                format!("{range} is smaller than the /{node_prefix} that each node takes");
            found.add(
                Rule::CidrSize,
                PODS,
                problem,
                format!("use a /{} or so", node_prefix.saturating_sub(8)),
            );
        }
        Some(17..) if range.addr().is_ipv6() => {
            let problem =
                format!("{range} holds more /{node_prefix} node ranges than Kubernetes can track");
            found.add(
                Rule::CidrSize,
                PODS,
                problem,
                format!("use a /{} or smaller", node_prefix - 16),
            );
        }
        Some(_) => {}
    }
}

fn service_range_size(subject: &Subject<'_>, range: IpNet, found: &mut Findings) {
    let bits = range.max_prefix_len();
    let is_limited = || subject.cluster.version().is_some_and(|version| version.series() < (1, 34));
    if range.prefix_len() > bits - 4 {
        let problem =
            format!("{range} is too small to hold the cluster DNS, at its eleventh address");
        found.add(Rule::CidrSize, SERVICES, problem, format!("use a /{} or larger", bits - 4));
    } else if range.prefix_len() < bits - 20 && is_limited() {
        let problem = format!("{range} is larger than the API server accepts before v1.34");
        found.add(Rule::CidrSize, SERVICES, problem, format!("use a /{} or smaller", bits - 20));
    }
}

pub fn range_pair(subject: &Subject<'_>, found: &mut Findings) {
    let (Some(pods), Some(services), Some(mode)) =
        (subject.pod_ranges, subject.service_ranges, subject.mode)
    else {
        return;
    };
    // Points at a field that the user wrote.
    let field = if subject.spec.cluster_cidr.is_empty() { SERVICES } else { PODS };
    for pod_range in pods.iter() {
        if let Some(service_range) = services.iter().find(|range| overlap(*range, pod_range)) {
            let problem =
                format!("the pod range {pod_range} overlaps the service range {service_range}");
            let fix = "set clusterCIDR and serviceCIDR to ranges that are apart";
            found.add(Rule::CidrOverlap, field, problem, fix).warn_if(mode == Mode::Shared);
        }
    }
    let families = |ranges, flag| -> Option<BTreeSet<Family>> {
        Some(
            with_ranges_from_args(subject, ranges, flag)?
                .iter()
                .map(|range| Family::of(range.addr()))
                .collect(),
        )
    };
    if mode != Mode::Shared
        && let (Some(pod_families), Some(service_families)) =
            (families(pods, "cluster-cidr"), families(services, "service-cidr"))
        && pod_families != service_families
    {
        let problem = format!(
            "the pod range {pods} and the service range {services} cover different IP families"
        );
        found.add(
            Rule::CidrFamilies,
            field,
            problem,
            "give clusterCIDR and serviceCIDR the same families",
        );
    }
}

/// A range in `serverArgs` adds to the config's. `None` if a variable hides one.
fn with_ranges_from_args(subject: &Subject<'_>, ranges: Ranges, flag: &str) -> Option<Vec<IpNet>> {
    let mut all: Vec<_> = ranges.iter().collect();
    for flag in subject.server_args.named(flag) {
        all.extend(Ranges::parse(flag.literal()?).into_iter().flat_map(Ranges::iter));
    }
    Some(all)
}

pub fn against_host(subject: &Subject<'_>, found: &mut Findings) {
    let host_services = || subject.host.service_cidrs.iter().flat_map(|table| table.ranges());
    let each = |ranges: Option<Ranges>| ranges.into_iter().flat_map(Ranges::iter);
    match (subject.mode, subject.host.service_range()) {
        (Some(Mode::Shared), Some(primary)) if !subject.spec.service_cidr.is_empty() => {
            for range in each(subject.service_ranges)
                .filter(|range| !host_services().any(|host| host.contains(range)))
            {
                let problem = format!(
                    "{range} is outside the host's service range {primary}, where shared mode creates its Services"
                );
                found.add(Rule::CidrHost, SERVICES, problem, "leave it out to use the host's");
            }
        }
        (Some(Mode::Virtual), _) => {
            for (field, ranges) in [(PODS, subject.pod_ranges), (SERVICES, subject.service_ranges)]
            {
                for range in each(ranges) {
                    let clash = host_services().find(|host| overlap(*host, range));
                    if let Some(host) = clash.or_else(|| subject.host.pod_range_overlapping(range))
                    {
                        let problem = format!(
                            "{range} overlaps the host's {host}, which virtual nodes must still reach"
                        );
                        found.add(
                            Rule::CidrHost,
                            field,
                            problem,
                            "choose a range that the host does not use",
                        );
                    }
                }
            }
        }
        _ => {}
    }
}

pub fn dns(subject: &Subject<'_>, found: &mut Findings) {
    if subject.spec.cluster_dns.is_empty() {
        return;
    }
    let ranges = subject
        .service_ranges
        .and_then(|ranges| with_ranges_from_args(subject, ranges, "service-cidr"));
    for text in subject.spec.cluster_dns.split(',') {
        let problem = match (text.parse::<IpAddr>(), subject.service_ranges.zip(ranges.as_ref())) {
            (Err(_), _) => format!("{} is not an IP address", quoted(text)),
            (Ok(_), None) => continue,
            (Ok(ip), Some((services, ranges))) => {
                match ranges.iter().take(2).find(|range| range.contains(&ip)) {
                    None => {
                        format!("{ip} is outside {services}, {}", origin_of_service_range(subject))
                    }
                    Some(range) if ip == range.network() => {
                        format!("{ip} is the network address of {range}")
                    }
                    Some(range) if Some(ip) == Ranges::nth_address(*range, 1) => {
                        format!("{ip} belongs to the kubernetes Service")
                    }
                    Some(_) => continue,
                }
            }
        };
        let fix = match subject.service_ranges.and_then(Ranges::default_dns) {
            Some(default) => format!("use {default} or leave it out"),
            None => "leave it out".into(),
        };
        found.add(Rule::DnsInvalid, "spec.clusterDNS", problem, fix).about(text);
    }
}

fn origin_of_service_range(subject: &Subject<'_>) -> String {
    match subject.mode {
        Some(Mode::Shared) if subject.spec.service_cidr.is_empty() => {
            "the host's service range".into()
        }
        Some(mode) if subject.spec.service_cidr.is_empty() => {
            format!("the default service range in {mode} mode")
        }
        _ => "the service range".into(),
    }
}
