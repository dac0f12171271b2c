//! What is known about the host. An unknown fact is never treated as a wrong one.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeBounds;

use ipnet::IpNet;

use crate::k3k::Family;

/// A table is `None` while its kind cannot be listed: offline, not yet synced, or not served.
#[derive(Debug, Default)]
pub struct HostFacts {
    pub namespaces: Option<Table<NamespaceFact>>,
    pub policies: Option<Table<PolicyFact>>,
    pub nodes: Option<Table<NodeFact>>,
    pub storage_classes: Option<Table<DefaultClass>>,
    pub service_cidrs: Option<Table<IpNet>>,
    /// The node ports that each Service holds.
    pub services: Option<Table<u16>>,
    /// The node ports that each Cluster asks for.
    pub clusters: Option<Table<u16>>,
    pub server_sets: Option<Table<MidRollout>>,
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum NamespaceFact {
    Policy(String),
    PodSecurity(String),
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum PolicyFact {
    AllowedMode(String),
    /// The policy's value replaces this field of `spec`.
    Overrides(&'static str),
}

/// Addresses are facts only about nodes that are Ready.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum NodeFact {
    ExternalIp(IpAddr),
    InternalIp(IpAddr),
    PodRange(IpNet),
}

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct DefaultClass;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct MidRollout;

/// The objects of one kind, each with its few facts, searchable by object and by fact.
///
/// An object's key is `name` or `namespace/name`.
#[derive(Debug)]
pub struct Table<F> {
    by_key: HashMap<String, Vec<F>>,
    by_fact: BTreeSet<(F, String)>,
}

impl<F> Default for Table<F> {
    fn default() -> Self {
        Self { by_key: HashMap::new(), by_fact: BTreeSet::new() }
    }
}

impl<F: Clone + Ord> Table<F> {
    pub fn insert(&mut self, key: String, facts: Vec<F>) {
        self.remove(&key);
        self.by_fact.extend(facts.iter().map(|fact| (fact.clone(), key.clone())));
        self.by_key.insert(key, facts);
    }

    pub fn remove(&mut self, key: &str) {
        for fact in self.by_key.remove(key).unwrap_or_default() {
            self.by_fact.remove(&(fact, key.to_owned()));
        }
    }

    /// `None` if there is no such object.
    pub fn get(&self, key: &str) -> Option<&[F]> {
        self.by_key.get(key).map(Vec::as_slice)
    }

    /// The keys of the objects that have `fact`.
    pub fn holders(&self, fact: F) -> impl Iterator<Item = &str> {
        let from_fact = self.by_fact.range((fact.clone(), String::new())..);
        from_fact.take_while(move |(other, _)| *other == fact).map(|(_, key)| key.as_str())
    }

    fn facts(&self, range: impl RangeBounds<(F, String)>) -> impl DoubleEndedIterator<Item = &F> {
        self.by_fact.range(range).map(|(fact, _)| fact)
    }
}

impl<F: Clone + Ord, K: Into<String>> FromIterator<(K, Vec<F>)> for Table<F> {
    fn from_iter<I: IntoIterator<Item = (K, Vec<F>)>>(objects: I) -> Self {
        let mut table = Self::default();
        for (key, facts) in objects {
            table.insert(key.into(), facts);
        }
        table
    }
}

impl Table<IpNet> {
    pub fn ranges(&self) -> impl Iterator<Item = IpNet> {
        self.facts(..).copied()
    }
}

pub fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b.network()) || b.contains(&a.network())
}

impl HostFacts {
    /// The host's primary service range, which k3k gives to a shared cluster.
    pub fn service_range(&self) -> Option<IpNet> {
        self.service_cidrs.as_ref()?.get("kubernetes")?.first().copied()
    }

    /// Up to `limit` addresses of Ready nodes, in order: the external ones, else the internal ones.
    pub fn node_addresses(&self, family: Family, limit: usize) -> Vec<IpAddr> {
        let Some(nodes) = &self.nodes else { return Vec::new() };
        let (lowest, highest): (IpAddr, IpAddr) = match family {
            Family::V4 => (Ipv4Addr::UNSPECIFIED.into(), Ipv4Addr::BROADCAST.into()),
            Family::V6 => (Ipv6Addr::UNSPECIFIED.into(), Ipv6Addr::from_bits(u128::MAX).into()),
        };
        let addresses = |kind: fn(IpAddr) -> NodeFact| {
            let mut ips = Vec::new();
            for fact in nodes.facts((kind(lowest), String::new())..(kind(highest), String::new())) {
                match fact {
                    _ if ips.len() == limit => break,
                    NodeFact::ExternalIp(ip) | NodeFact::InternalIp(ip)
                        if ips.last() != Some(ip) =>
                    {
                        ips.push(*ip)
                    }
                    _ => {}
                }
            }
            ips
        };
        let external = addresses(NodeFact::ExternalIp);
        if external.is_empty() { addresses(NodeFact::InternalIp) } else { external }
    }

    /// A node's pod range that overlaps `range`.
    pub fn pod_range_overlapping(&self, range: IpNet) -> Option<IpNet> {
        let nodes = self.nodes.as_ref()?;
        // Nodes' ranges are disjoint, so only the two that sort next to this one can overlap it.
        let at = || (NodeFact::PodRange(range.trunc()), String::new());
        let neighbours = [nodes.facts(..at()).next_back(), nodes.facts(at()..).next()];
        neighbours.into_iter().flatten().find_map(|fact| match fact {
            NodeFact::PodRange(other) if overlap(*other, range) => Some(*other),
            _ => None,
        })
    }

    /// Empty for a namespace that is unknown, or too new for the snapshot.
    pub fn namespace(&self, name: &str) -> &[NamespaceFact] {
        self.namespaces.as_ref().and_then(|namespaces| namespaces.get(name)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host_with_nodes(nodes: impl IntoIterator<Item = Vec<NodeFact>>) -> HostFacts {
        let mut table = Table::default();
        for (number, facts) in nodes.into_iter().enumerate() {
            table.insert(format!("node-{number}"), facts);
        }
        HostFacts { nodes: Some(table), ..HostFacts::default() }
    }

    #[test]
    fn a_replaced_object_loses_its_old_facts() {
        let mut table = Table::default();
        table.insert("a".into(), vec![1, 2]);
        table.insert("b".into(), vec![2]);
        table.insert("a".into(), vec![3]);
        assert_eq!(table.holders(1).count(), 0);
        assert_eq!(table.holders(2).collect::<Vec<_>>(), ["b"]);
    }

    #[test]
    fn prefers_external_addresses_within_the_family() {
        let ip = |text: &str| text.parse::<IpAddr>().unwrap();
        let host = host_with_nodes([
            vec![NodeFact::InternalIp(ip("10.0.0.10")), NodeFact::ExternalIp(ip("2001:db8::1"))],
            vec![NodeFact::InternalIp(ip("10.0.0.9")), NodeFact::ExternalIp(ip("2001:db8::1"))],
            vec![NodeFact::InternalIp(ip("10.0.0.11")), NodeFact::InternalIp(ip("fd00::1"))],
        ]);
        assert_eq!(host.node_addresses(Family::V4, 2), [ip("10.0.0.9"), ip("10.0.0.10")]);
        assert_eq!(host.node_addresses(Family::V6, 2), [ip("2001:db8::1")]);
    }

    #[test]
    fn finds_a_pod_range_inside_or_around_another() {
        let net = |text: &str| text.parse::<IpNet>().unwrap();
        let host = host_with_nodes(
            ["10.42.1.0/24", "10.42.5.0/24"].map(|range| vec![NodeFact::PodRange(net(range))]),
        );
        assert_eq!(host.pod_range_overlapping(net("10.0.0.0/8")), Some(net("10.42.1.0/24")));
        assert_eq!(host.pod_range_overlapping(net("10.42.5.128/28")), Some(net("10.42.5.0/24")));
        assert_eq!(host.pod_range_overlapping(net("10.42.2.0/23")), None);
    }
}
