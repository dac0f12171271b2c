//! The command-line flags of `k3s server` and `k3s agent`, as of v1.36.

use std::collections::BTreeMap;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Command {
    Server,
    Agent,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Takes {
    /// A boolean, whose value can only follow an `=`.
    Nothing,
    Number,
    Text,
}

/// A flag, or one value of a flag, that K3s no longer takes.
pub struct Removal {
    pub flag: &'static str,
    pub value: Option<&'static str>,
    pub gone_in: (u32, u32),
    pub advice: &'static str,
}

const fn removal(
    flag: &'static str,
    value: Option<&'static str>,
    minor: u32,
    advice: &'static str,
) -> Removal {
    Removal { flag, value, gone_in: (1, minor), advice }
}

pub const REMOVALS: &[Removal] = &[
    removal("cluster-secret", None, 26, "use spec.tokenSecretRef"),
    removal("disable-selinux", None, 26, "remove it; SELinux is off without --selinux"),
    removal("no-deploy", None, 26, "write --disable"),
    removal("no-flannel", None, 26, "write --flannel-backend=none"),
    removal("flannel-backend", Some("wireguard"), 26, "write wireguard-native"),
    removal("flannel-backend", Some("ipsec"), 27, "write wireguard-native"),
    removal("multi-cluster-cidr", None, 29, "remove it"),
];

/// What `--disable` is documented to take. It also takes the name of any other manifest.
pub const COMPONENTS: [&str; 6] =
    ["coredns", "local-storage", "metrics-server", "runtimes", "servicelb", "traefik"];

impl Command {
    /// The current flags by their long names, without dashes.
    pub fn flags(self) -> &'static BTreeMap<&'static str, Takes> {
        static SERVER: LazyLock<BTreeMap<&str, Takes>> =
            LazyLock::new(|| BOTH.iter().chain(SERVER_ONLY.iter()).collect());
        static AGENT: LazyLock<BTreeMap<&str, Takes>> =
            LazyLock::new(|| BOTH.iter().chain(AGENT_ONLY.iter()).collect());
        match self {
            Self::Server => &SERVER,
            Self::Agent => &AGENT,
        }
    }
}

/// The long name of a flag that may have been given by its alias.
pub fn long_name(name: &str) -> &str {
    match name {
        "c" => "config",
        "d" => "data-dir",
        "h" => "help",
        "i" => "node-ip",
        "l" => "log",
        "o" => "write-kubeconfig",
        "s" => "server",
        "t" => "token",
        "kube-controller-arg" => "kube-controller-manager-arg",
        long => long,
    }
}

/// The flag that an environment variable stands for, among those that the rules look at.
pub fn from_variable(variable: &str) -> Option<&'static str> {
    Some(match variable {
        "AWS_SECRET_ACCESS_KEY" => "etcd-s3-secret-key",
        "AWS_SESSION_TOKEN" => "etcd-s3-session-token",
        "K3S_AGENT_TOKEN" => "agent-token",
        "K3S_DATASTORE_ENDPOINT" => "datastore-endpoint",
        "K3S_TOKEN" => "token",
        "K3S_VPN_AUTH" => "vpn-auth",
        _ => return None,
    })
}

/// The values of a flag that takes only a few.
pub fn choices(flag: &str) -> Option<&'static [&'static str]> {
    Some(match flag {
        "egress-selector-mode" => &["agent", "cluster", "pod", "disabled"],
        "etcd-s3-bucket-lookup-type" => &["auto", "dns", "path"],
        "flannel-backend" => &["vxlan", "host-gw", "wireguard-native", "none", "tailscale"],
        "secrets-encryption-provider" => &["aescbc", "secretbox"],
        _ => return None,
    })
}

/// Go's `strconv.ParseBool`.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

struct Names {
    switches: &'static str,
    numbers: &'static str,
    texts: &'static str,
}

impl Names {
    fn iter(&self) -> impl Iterator<Item = (&'static str, Takes)> {
        [(self.switches, Takes::Nothing), (self.numbers, Takes::Number), (self.texts, Takes::Text)]
            .into_iter()
            .flat_map(|(names, takes)| names.split_whitespace().map(move |name| (name, takes)))
    }
}

const BOTH: Names = Names {
    switches: "\
        alsologtostderr debug disable-default-registry-endpoint docker enable-pprof help \
        nonroot-devices prefer-bundled-bin protect-kernel-defaults rootless selinux with-node-id",
    numbers: "lb-server-port v",
    texts: "\
        airgap-extra-registry bind-address config container-runtime-endpoint data-dir \
        default-runtime flannel-cni-conf flannel-conf flannel-iface \
        image-credential-provider-bin-dir image-credential-provider-config \
        image-service-endpoint kube-proxy-arg kubelet-arg log node-external-dns node-external-ip \
        node-internal-dns node-ip node-label node-name node-taint pause-image private-registry \
        resolv-conf server snapshotter token token-file vmodule vpn-auth vpn-auth-file",
};

const SERVER_ONLY: Names = Names {
    switches: "\
        cluster-init cluster-reset disable-agent disable-apiserver disable-cloud-controller \
        disable-controller-manager disable-etcd disable-helm-controller disable-kube-proxy \
        disable-network-policy disable-scheduler embedded-registry etcd-disable-snapshots \
        etcd-expose-metrics etcd-s3 etcd-s3-insecure etcd-s3-skip-ssl-verify \
        etcd-snapshot-compress flannel-external-ip flannel-ipv6-masq kine-tls secrets-encryption \
        supervisor-metrics tls-san-security",
    numbers: "\
        advertise-port apiserver-port etcd-s3-retention etcd-snapshot-retention \
        https-listen-port supervisor-port",
    texts: "\
        advertise-address agent-token agent-token-file apiserver-bind-address cluster-cidr \
        cluster-dns cluster-domain cluster-reset-restore-path datastore-cafile \
        datastore-certfile datastore-endpoint datastore-keyfile default-local-storage-path \
        disable egress-selector-mode etcd-arg etcd-s3-access-key etcd-s3-bucket \
        etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca \
        etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-secret-key etcd-s3-session-token \
        etcd-s3-timeout etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-reconcile-interval \
        etcd-snapshot-schedule-cron flannel-backend helm-controller-arg helm-job-image \
        kube-apiserver-arg kube-cloud-controller-arg kube-cloud-controller-manager-arg \
        kube-controller-arg kube-controller-manager-arg kube-scheduler-arg \
        secrets-encryption-provider service-cidr service-node-port-range servicelb-namespace \
        system-default-registry tls-san write-kubeconfig write-kubeconfig-group \
        write-kubeconfig-mode write-kubeconfig-name",
};

const AGENT_ONLY: Names = Names { switches: "disable-apiserver-lb", numbers: "", texts: "" };
