//! The rules, a file per subject. Each is a function that adds what it finds.

mod args;
mod basics;
pub mod credentials;
mod expose;
mod hcp;
mod immutable;
mod ingress;
mod networks;
mod pods;
mod policy;
mod sans;
pub mod secrets;
mod shell;
mod storage;
mod version;

use super::Findings;
use super::facts::HostFacts;
use crate::k3k::spec::Spec;
use crate::k3k::{Cluster, Mode, Ranges};
use crate::k3s::args::Args;

/// Rules about one object.
pub const OBJECT_RULES: &[fn(&Subject<'_>, &mut Findings)] = &[
    basics::name,
    basics::name_collision,
    basics::mode,
    basics::counts,
    basics::ignored_fields,
    policy::check,
    version::syntax,
    networks::given_ranges,
    networks::range_pair,
    networks::against_host,
    networks::dns,
    sans::syntax,
    expose::one_kind,
    expose::node_port,
    expose::load_balancer,
    ingress::hosts,
    ingress::passthrough,
    hcp::check,
    shell::check,
    args::check,
    credentials::check,
    storage::check,
    secrets::references,
    secrets::volumes,
    pods::resources,
    pods::node_selector,
    pods::security,
];

/// Rules about the step from the stored object to the new one.
pub const CHANGE_RULES: &[fn(&Update<'_>, &mut Findings)] =
    &[immutable::check, version::step, sans::restart];

/// A Cluster, with what several rules need parsed once.
pub struct Subject<'a> {
    pub cluster: &'a Cluster,
    pub spec: &'a Spec,
    pub host: &'a HostFacts,
    pub mode: Option<Mode>,
    /// The effective ranges. `None` if unknown, or if they do not parse.
    pub pod_ranges: Option<Ranges>,
    pub service_ranges: Option<Ranges>,
    pub server_args: Args,
    /// Empty outside virtual mode, where k3k ignores them.
    pub agent_args: Args,
}

pub struct Update<'a> {
    pub old: Subject<'a>,
    pub new: Subject<'a>,
}

impl<'a> Subject<'a> {
    pub fn new(cluster: &'a Cluster, host: &'a HostFacts) -> Self {
        let (spec, mode) = (&cluster.spec, cluster.mode());
        let parse = |text| Ranges::parse(text).ok().map(Ranges::masked);
        Self {
            cluster,
            spec,
            host,
            mode,
            pod_ranges: parse(cluster.pod_cidr()),
            service_ranges: cluster
                .service_cidr()
                .map_or_else(|| host.service_range().map(Ranges::from), parse),
            server_args: Args::of_server(spec),
            agent_args: if mode == Some(Mode::Virtual) {
                Args::of_agent(spec)
            } else {
                Args::default()
            },
        }
    }

    /// The subject after an update of this one.
    pub fn updated_to(&self, cluster: &'a Cluster) -> Self {
        let mut new = Self::new(cluster, self.host);
        // The status still shows the range that the spec no longer asks for.
        let is_status_stale =
            !self.spec.service_cidr.is_empty() && new.spec.service_cidr.is_empty();
        if is_status_stale && new.mode == Some(Mode::Shared) {
            new.service_ranges = self.host.service_range().map(Ranges::from);
        }
        new
    }

    fn has_external_datastore(&self) -> bool {
        self.server_args.named("datastore-endpoint").next().is_some()
            || self
                .spec
                .server_envs
                .iter()
                .any(|variable| variable.name == "K3S_DATASTORE_ENDPOINT")
    }

    /// The host's key for an object in this Cluster's namespace.
    fn key(&self, name: &str) -> String {
        [self.cluster.namespace(), name].join("/")
    }
}
