//! Every rule: its id, its severity, and the text behind `explain` and `docs/rules.md`.
//!
//! A test runs each example and expects its rule to fire.

use super::Severity;
use crate::text::{nearest, quoted};

/// What a rule needs beyond the object, and so where it can run.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Needs {
    Nothing,
    /// Runs everywhere, and finds more when it knows the host.
    HostInPart,
    Host,
    /// The old object.
    Update,
    /// Only `check` meets this case: the API server answers before the webhook.
    Offline,
    /// One of our own kinds.
    OwnKind,
    /// One of our own kinds. It is a security control, which the settings cannot change.
    Guard,
}

pub struct RuleInfo {
    pub id: &'static str,
    pub severity: Severity,
    pub needs: Needs,
    pub fires_when: &'static str,
    pub why: &'static str,
    pub fix: &'static str,
    /// The fields of a Cluster that fires it. Before a `---`, those of the stored Cluster.
    pub example: &'static str,
}

macro_rules! rules {
    ($($rule:ident $id:literal $severity:ident $needs:ident { $($field:ident: $text:literal,)* })*) => {
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub enum Rule { $($rule,)* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$rule,)*];

            pub fn info(self) -> &'static RuleInfo {
                match self {$(
                    Self::$rule => &RuleInfo {
                        id: $id, severity: Severity::$severity, needs: Needs::$needs, $($field: $text,)*
                    },
                )*}
            }
        }
    };
}

impl Rule {
    pub fn id(self) -> &'static str {
        self.info().id
    }

    pub fn from_id(id: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|rule| rule.id() == id).ok_or_else(|| {
            match nearest(id, Self::ALL.iter().map(|rule| rule.id())) {
                Some(near) => format!("there is no rule {}; did you mean {near}?", quoted(id)),
                None => format!("there is no rule {}; `k3k-gate explain` lists them", quoted(id)),
            }
        })
    }
}

/// A key of `rules` in the settings.
impl TryFrom<String> for Rule {
    type Error = String;

    fn try_from(id: String) -> Result<Self, String> {
        let rule = Self::from_id(&id)?;
        match rule.info().needs {
            Needs::Guard => Err(format!("{id} protects the guests, and cannot be changed")),
            _ => Ok(rule),
        }
    }
}

rules! {
    NameInvalid "name-invalid" Deny Nothing {
        fires_when: "The name is over 41 characters, has a dot, or is `system`.",
        why: "k3k builds Service, container and StatefulSet names from it. With a longer name the StatefulSet's revision label overflows, and no pod is ever created.",
        fix: "Choose a shorter name of lower-case letters, digits and hyphens.",
        example: "metadata: {name: prod.eu}",
    }
    NameCollision "name-collision" Deny Host {
        fires_when: "Another Cluster in the namespace derives the same object name.",
        why: "Clusters `blue` and `blue-init` would share the Secret `k3k-blue-init-server-config`.",
        fix: "Choose another name or namespace.",
        example: "# The namespace already has a Cluster named blue.\nmetadata: {name: blue-init}",
    }
    ModeInvalid "mode-invalid" Deny Offline {
        fires_when: "`mode` is not `shared`, `virtual` or `hcp`.",
        why: "k3k has no other modes.",
        fix: "Write one of the three.",
        example: "spec: {mode: vritual}",
    }
    ModeNotAllowed "mode-not-allowed" Deny Host {
        fires_when: "The mode differs from `allowedMode` of the namespace's VirtualClusterPolicy.",
        why: "k3k leaves such a Cluster Pending for good, and the mode cannot be changed afterwards.",
        fix: "Use the policy's mode, or another namespace.",
        example: "# The namespace's policy allows only virtual.\nmetadata: {namespace: governed}\nspec: {mode: shared}",
    }
    PolicyMissing "policy-missing" Warn Host {
        fires_when: "The namespace names a VirtualClusterPolicy that does not exist.",
        why: "k3k provisions nothing until it does.",
        fix: "Create the policy, or remove the namespace's `policy.k3k.io/policy-name` label.",
        example: "# The namespace's policy has been deleted.\nmetadata: {namespace: orphaned}",
    }
    FieldIgnored "field-ignored" Warn HostInPart {
        fires_when: "k3k ignores a field: because of the mode, another field, or the namespace's policy.",
        why: "`agents` and `agentArgs` work only in virtual mode, and `mirrorHostNodes` only in shared mode. `serverResources` replaces `serverLimit`. A secret mount needs both `secretName` and `mountPath`.",
        fix: "Remove the field, or change what overrules it.",
        example: "spec: {mode: shared, agents: 3}",
    }
    FieldImmutable "field-immutable" Deny Update {
        fires_when: "The effective mode, a range, the DNS address, or the volume's type, class or size changes.",
        why: "A running cluster cannot follow. k3k's own CRD misses the change when the field is added or removed.",
        fix: "Keep the stored value, or create a new Cluster.",
        example: "spec: {mode: virtual}\n---\nspec: {mode: virtual, clusterCIDR: 10.60.0.0/16}",
    }
    CountInvalid "count-invalid" Deny Offline {
        fires_when: "`servers` is below 1, or `agents` below 0.",
        why: "k3k's CRD refuses these.",
        fix: "Ask for at least one server.",
        example: "spec: {servers: 0}",
    }
    ServersQuorum "servers-quorum" Warn Nothing {
        fires_when: "There is an even number of servers, or more than 10, on embedded etcd.",
        why: "An even number survives no more failures than one fewer. k3k picks the founding server by the last digit of its name, so server 10 would found a second cluster.",
        fix: "Use 1, 3 or 5 servers.",
        example: "spec: {servers: 2}",
    }
    VersionInvalid "version-invalid" Deny Nothing {
        fires_when: "`version` is neither `vX.Y.Z[-rcN]-k3sN[-suffix][@sha256:digest]` nor `latest`.",
        why: "k3k uses it as the tag of the K3s image, and the pull would fail.",
        fix: "Write an image tag such as `v1.33.1-k3s1`, or leave it out to follow the host.",
        example: "spec: {version: v1.33.1}",
    }
    VersionUnpinned "version-unpinned" Warn Nothing {
        fires_when: "`version` is `latest`.",
        why: "Any restart of a server may then be an upgrade.",
        fix: "Name a release.",
        example: "spec: {version: latest}",
    }
    VersionDowngrade "version-downgrade" Deny Update {
        fires_when: "The effective minor version goes down. Only a warning for a patch level, while the Cluster is not Ready, or while its servers are mid-rollout, so that a bad upgrade can be undone.",
        why: "An older Kubernetes may not read what a newer one has stored.",
        fix: "Keep the version, or restore a backup into a new Cluster.",
        example: "spec: {version: v1.33.1-k3s1}\nstatus: {phase: Ready}\n---\nspec: {version: v1.32.5-k3s1}",
    }
    VersionSkip "version-skip" Deny Update {
        fires_when: "The effective minor version goes up by more than one. Only a warning while the Cluster is not Ready.",
        why: "Kubernetes supports upgrades of one minor version at a time.",
        fix: "Upgrade through each minor version in turn.",
        example: "spec: {version: v1.31.4-k3s1}\nstatus: {phase: Ready}\n---\nspec: {version: v1.33.1-k3s1}",
    }
    CidrInvalid "cidr-invalid" Deny Nothing {
        fires_when: "A range does not parse, or a list has more than two, or two of one IP family.",
        why: "K3s would exit at start-up.",
        fix: "Give one range, or one IPv4 and one IPv6 range with a comma between them.",
        example: "spec: {mode: virtual, clusterCIDR: 10.60.0.0}",
    }
    CidrSize "cidr-size" Deny Nothing {
        fires_when: "The pod range is smaller than one node's (/24, /64, or the mask in `serverArgs`), or an IPv6 one is over 16 bits larger. The service range is under /28 (/124), or over /12 (/108) before v1.34.",
        why: "The controller manager or the API server would exit at start-up.",
        fix: "Use a /16, or for IPv6 a /56 for pods and a /112 for Services.",
        example: "spec: {mode: virtual, clusterCIDR: 10.60.0.0/26}",
    }
    CidrOverlap "cidr-overlap" Deny Nothing {
        fires_when: "The effective pod and service ranges overlap. Only a warning in shared mode, where pods take the host's addresses.",
        why: "K3s does not check, and a pod and a Service would get the same address.",
        fix: "Move one of the two ranges.",
        example: "spec: {mode: virtual, clusterCIDR: 10.53.0.0/16}",
    }
    CidrFamilies "cidr-families" Deny Nothing {
        fires_when: "In virtual or hcp mode, the effective pod and service ranges cover different IP families.",
        why: "K3s agents refuse to start. A range that is left out defaults to IPv4 only.",
        fix: "Give both fields the same families.",
        example: "spec: {mode: virtual, clusterCIDR: \"10.60.0.0/16,fd00:60::/56\"}",
    }
    CidrHostBits "cidr-host-bits" Warn Nothing {
        fires_when: "A range has host bits set.",
        why: "K3s masks them off, so the range starts lower than it reads.",
        fix: "Write the network address, or a longer prefix.",
        example: "spec: {mode: virtual, clusterCIDR: 10.60.1.0/16}",
    }
    CidrHost "cidr-host" Warn Host {
        fires_when: "In shared mode, the service range is outside the host's. In virtual mode, a range overlaps the host's.",
        why: "Shared Services are created on the host with the same address. Virtual nodes are pods, which need their routes to the host.",
        fix: "Leave `serviceCIDR` out in shared mode, and use ranges apart from the host's in virtual mode.",
        example: "# The host's service range is 10.43.0.0/16.\nspec: {mode: shared, serviceCIDR: 10.96.0.0/12}",
    }
    DnsInvalid "dns-invalid" Deny Nothing {
        fires_when: "`clusterDNS` is not an IP, is outside the effective service range, or is that range's network or first address.",
        why: "The kube-dns Service could not be created, and no pod would resolve a name.",
        fix: "Leave it out, or pick another address of the service range.",
        example: "spec: {mode: hcp, clusterDNS: 10.43.0.10}",
    }
    ExposeConflict "expose-conflict" Deny Offline {
        fires_when: "`expose` has more than one of `ingress`, `loadBalancer` and `nodePort`.",
        why: "k3k's CRD refuses that.",
        fix: "Keep one.",
        example: "spec:\n  expose: {nodePort: {}, loadBalancer: {}}",
    }
    ExposeDefaulted "expose-defaulted" Warn Nothing {
        fires_when: "An hcp Cluster has no `expose`, and the default opens a port.",
        why: "Workers need a way in, but a port should not open unnoticed.",
        fix: "Write `expose` yourself; `expose: {}` opens nothing.",
        example: "spec: {mode: hcp}",
    }
    PortRange "port-range" Deny Nothing {
        fires_when: "A NodePort `serverPort` or the per-server port is outside 30000-32767, a load balancer's `serverPort` is outside 1-65535, or its `etcdPort` is over 65535.",
        why: "k3k silently drops such a port from the Service, or the Service is refused.",
        fix: "Choose a port in range, or leave it out.",
        example: "spec:\n  expose: {nodePort: {serverPort: 6443}}",
    }
    PortConflict "port-conflict" Deny HostInPart {
        fires_when: "Two of the Cluster's ports are the same, or another Service or Cluster holds the node port.",
        why: "k3k could not create the Service.",
        fix: "Choose another port, or leave it out.",
        example: "spec:\n  expose: {nodePort: {serverPort: 30001, etcdPort: 30001}}",
    }
    LbPort "lb-port" Warn Nothing {
        fires_when: "A load balancer's `serverPort` is not 443.",
        why: "It replaces port 443 of the Service, which k3k and joining servers still dial.",
        fix: "Leave it out.",
        example: "spec:\n  expose: {loadBalancer: {serverPort: 6443, etcdPort: 0}}",
    }
    EtcdPort "etcd-port" Warn Nothing {
        fires_when: "etcd's Service port is off or moved with several servers, or its node port is positive and out of range.",
        why: "k3k removes etcd members through port 2379 of the Service.",
        fix: "Leave `etcdPort` out. With one server, `0` turns it off.",
        example: "spec:\n  servers: 3\n  expose: {nodePort: {etcdPort: 0}}",
    }
    EtcdExposed "etcd-exposed" Warn Nothing {
        fires_when: "A load balancer publishes etcd for a single server.",
        why: "Nothing needs that port, and it leads to the cluster's whole database.",
        fix: "Set `etcdPort: 0`.",
        example: "spec:\n  expose: {loadBalancer: {}}",
    }
    IngressHost "ingress-host" Deny Nothing {
        fires_when: "An Ingress has no DNS name in `tlsSANs`, or one that is not a valid Ingress host.",
        why: "k3k makes an Ingress rule of every name there, and the API server would refuse the Ingress.",
        fix: "List at least one name, all in lower case.",
        example: "spec:\n  tlsSANs: [203.0.113.10]\n  expose: {ingress: {}}",
    }
    IngressPassthrough "ingress-passthrough" Warn Nothing {
        fires_when: "The Ingress would end TLS itself: nginx with passthrough off or a bad `backend-protocol` or `ssl-redirect`, or Traefik.",
        why: "Client certificates reach the API server only through TLS passthrough, which Traefik offers on its own route kinds only.",
        fix: "Turn `ssl-passthrough` on, or use `nodePort` or `loadBalancer`.",
        example: "spec:\n  tlsSANs: [api.example.com]\n  expose: {ingress: {ingressClassName: traefik}}",
    }
    HcpNotExposed "hcp-not-exposed" Warn Nothing {
        fires_when: "An hcp Cluster has no way in.",
        why: "k3k reports it Ready, but no worker outside the host can join.",
        fix: "Set `expose.nodePort` or `expose.loadBalancer`.",
        example: "spec: {mode: hcp, expose: {}}",
    }
    HcpNoAddress "hcp-no-address" Deny Nothing {
        fires_when: "An hcp Cluster on a NodePort has no SAN that a worker could dial. Only a warning when `tlsSANs` is absent and the host is unknown, since the webhook fills it in.",
        why: "Workers are told to connect to the first such SAN.",
        fix: "Add the address at which workers reach a host node.",
        example: "spec:\n  mode: hcp\n  tlsSANs: [localhost, 127.0.0.1]\n  expose: {nodePort: {}}",
    }
    HcpAddressSan "hcp-address-san" Warn Nothing {
        fires_when: "An hcp Cluster on a NodePort has names but no IP among its SANs.",
        why: "After joining, agents dial the IP and check the certificate against it, so `logs` and `exec` fail.",
        fix: "Add the IPs that the name resolves to.",
        example: "spec:\n  mode: hcp\n  tlsSANs: [api.example.com]\n  expose: {nodePort: {}}",
    }
    HcpAddressFamily "hcp-address-family" Warn Nothing {
        fires_when: "The first address that a worker could dial is not of the guest's primary IP family.",
        why: "It becomes the endpoint of the guest's `kubernetes` Service, which routes only within its own family.",
        fix: "Put an address of the service range's family first.",
        example: "spec:\n  mode: hcp\n  tlsSANs: [\"2001:db8::1\"]\n  expose: {nodePort: {}}",
    }
    HcpIngress "hcp-ingress" Warn Nothing {
        fires_when: "An hcp Cluster is behind an Ingress.",
        why: "A passthrough Ingress routes by SNI, and agents and pods send none.",
        fix: "Use `nodePort` or `loadBalancer`.",
        example: "spec:\n  mode: hcp\n  tlsSANs: [api.example.com]\n  expose: {ingress: {}}",
    }
    HcpSharedAddress "hcp-shared-address" Warn Nothing {
        fires_when: "An hcp Cluster has several servers behind one address.",
        why: "An agent opens one tunnel per address, and a server can use only its own tunnels, so most `logs` and `exec` calls fail.",
        fix: "On a NodePort, set the `k3k-gate.io/per-server-port` annotation. Otherwise use one server.",
        example: "spec:\n  mode: hcp\n  servers: 3\n  expose: {loadBalancer: {}}",
    }
    HcpEphemeral "hcp-ephemeral" Warn Nothing {
        fires_when: "An hcp Cluster has neither a volume nor an external datastore.",
        why: "A restart makes a new cluster with new CAs, and orphans every worker.",
        fix: "Use `persistence.type: dynamic`.",
        example: "spec:\n  mode: hcp\n  persistence: {type: ephemeral}",
    }
    SanInvalid "san-invalid" Deny Nothing {
        fires_when: "An entry of `tlsSANs` is neither an IP nor a DNS name.",
        why: "K3s leaves it out of the certificate, and clients then fail to verify the server.",
        fix: "Write the bare name or IP, with no scheme, port or prefix length.",
        example: "spec:\n  tlsSANs: [\"https://api.example.com:6443\"]",
    }
    SanWildcard "san-wildcard" Warn Nothing {
        fires_when: "There is a wildcard SAN, on a K3s version that is not known to keep it.",
        why: "K3s drops wildcards before v1.34.10 and v1.36.3.",
        fix: "List the names in full, or use a version that keeps wildcards.",
        example: "spec:\n  tlsSANs: [\"*.example.com\"]",
    }
    SanRestart "san-restart" Warn Update {
        fires_when: "`tlsSANs` changes.",
        why: "k3k rewrites the config, but running servers keep their certificate.",
        fix: "Delete the server pods, one at a time. k3k undoes a `kubectl rollout restart`.",
        example: "spec: {tlsSANs: [a.example.com]}\n---\nspec: {tlsSANs: [b.example.com]}",
    }
    ArgsShell "args-shell" Deny Nothing {
        fires_when: "`serverArgs` or `runtimeClassName` would run in, or break, k3k's start script: a backtick, `$(`, a line break, an unbalanced `\"`, or double quotes around a space or a shell operator.",
        why: "k3k pastes both, unescaped, into a shell script. `$(NAME)` and `$NAME` are fine for `POD_IP`, `POD_NAME` and the names in `serverEnvs`. The rule catches mistakes and is no sandbox: it cannot see a value that comes from a Secret.",
        fix: "Remove the character or the quotes, or pass the value through `serverEnvs`.",
        example: "spec:\n  serverArgs: [\"--node-name=$(hostname)\"]",
    }
    ArgsInvalid "args-invalid" Deny Nothing {
        fires_when: "A flag has been removed from K3s, lacks its value or has one that K3s does not take, or shares one `agentArgs` item with its value.",
        why: "K3s would exit with a usage error.",
        fix: "Use the flag's successor, or a value that it takes.",
        example: "spec:\n  version: v1.33.1-k3s1\n  serverArgs: [--no-deploy=traefik]",
    }
    ArgsConflict "args-conflict" Deny Nothing {
        fires_when: "A flag or variable breaks k3k's own config: a second range of one family, `-c`, `-t`, `--server`, `--cluster-reset`, `K3S_CONFIG_FILE`, or in hcp mode another endpoint reconciler.",
        why: "List flags add to the config file instead of replacing it, and K3s refuses a flag given by both its names.",
        fix: "Remove it, and use the field of `spec` where there is one.",
        example: "spec:\n  mode: virtual\n  serverArgs: [--cluster-cidr=10.70.0.0/16]",
    }
    ArgsSuspicious "args-suspicious" Warn Nothing {
        fires_when: "There is an unknown flag, a stray word, an unknown `$VARIABLE`, a near miss in `--disable`, or in hcp mode another egress mode.",
        why: "K3s exits on an unknown flag, and ignores everything after a stray word. It is a warning because the flag may be newer than this release.",
        fix: "Correct the spelling.",
        example: "spec:\n  serverArgs: [--tls-sans=a.example.com]",
    }
    ArgsSecret "args-secret" Warn Nothing {
        fires_when: "A token or password stands in the clear in the arguments or the environment variables.",
        why: "Everyone who can read the Cluster or its pods can read it.",
        fix: "Put it in a Secret, name that in `serverEnvs`, and write `$(NAME)`.",
        example: "spec:\n  serverArgs: [\"--datastore-endpoint=postgres://k3s:hunter2@db.example.com/k3s\"]",
    }
    PersistenceTypo "persistence-typo" Deny Nothing {
        fires_when: "`persistence.type` is within two edits of `dynamic`.",
        why: "k3k takes every other word as `ephemeral`, and would silently keep no data.",
        fix: "Write `dynamic`.",
        example: "spec:\n  persistence: {type: dynamc}",
    }
    PersistenceType "persistence-type" Warn Nothing {
        fires_when: "`persistence.type` is any other unknown word.",
        why: "k3k takes it as `ephemeral`.",
        fix: "Write `dynamic` or `ephemeral`.",
        example: "spec:\n  persistence: {type: static}",
    }
    StorageSize "storage-size" Deny Nothing {
        fires_when: "A dynamic volume is under 1Mi.",
        why: "The claim would be refused or useless. The suffix `m` means thousandths of a byte.",
        fix: "Write a size such as `2Gi`.",
        example: "spec:\n  persistence: {storageRequestSize: 500m}",
    }
    StorageClass "storage-class" Warn Host {
        fires_when: "The named StorageClass, or a default one, does not exist.",
        why: "The servers stay Pending until a volume is made for them.",
        fix: "Name a class that exists.",
        example: "spec:\n  persistence: {storageClassName: missing}",
    }
    SecretForbidden "secret-forbidden" Deny Host {
        fires_when: "`addons` or `tokenSecretRef` newly names a Secret in another namespace that the requester may not `get`, or the API server does not say in time.",
        why: "k3k reads it with cluster-admin rights and copies it into the Cluster's namespace.",
        fix: "Use a Secret in the Cluster's own namespace.",
        example: "spec:\n  addons: [{secretRef: db-password, secretNamespace: kube-system}]",
    }
    SecretRef "secret-ref" Deny Nothing {
        fires_when: "A Secret's name is empty in `tokenSecretRef`, `addons` or enabled `customCAs`, or a volume's name is invalid, repeated or reserved.",
        why: "k3k could not create the pods. It names a volume after its Secret, unless the mount has a `name`.",
        fix: "Give the name, or set another `name` on the mount.",
        example: "spec:\n  secretMounts: [{secretName: config, mountPath: /etc/extra}]",
    }
    ResourcesInvalid "resources-invalid" Deny Nothing {
        fires_when: "A request is above its limit, or a quantity is negative.",
        why: "The API server would refuse the pods.",
        fix: "Lower the request or raise the limit. `2Gi` is more than `2G`.",
        example: "spec:\n  serverResources: {requests: {memory: 2Gi}, limits: {memory: 2G}}",
    }
    LabelInvalid "label-invalid" Deny Nothing {
        fires_when: "A key or value in `nodeSelector` is not a valid label.",
        why: "The API server would refuse the pods.",
        fix: "Use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end.",
        example: "spec:\n  nodeSelector: {disk: fast ssd}",
    }
    PodSecurity "pod-security" Warn HostInPart {
        fires_when: "In virtual mode, `securityContext` drops `privileged` with no runtime class. Or the namespace's Pod Security level will refuse the pods.",
        why: "A virtual node runs a kubelet, and `securityContext` replaces k3k's own instead of adding to it.",
        fix: "Keep `privileged: true`, use a sandboxing runtime class, or choose a namespace that allows the pods.",
        example: "spec:\n  mode: virtual\n  securityContext: {runAsUser: 1000}",
    }
    Spelling "spelling" Warn Nothing {
        fires_when: "A value was repaired: it would not work as typed, and has only one possible meaning.",
        why: "The stored value now differs from the file, which Argo CD and Flux show as drift.",
        fix: "Write the repaired value in the file.",
        example: "spec: {version: v1.33.1+k3s1}",
    }
    ConfigSize "config-size" Warn Nothing {
        fires_when: "The rendered K3s config is over 64 KiB, so only its hash is attached.",
        why: "All of an object's annotations must fit in 256 KiB.",
        fix: "List fewer SANs, or read the config with `k3k-gate render`.",
        example: "# With thousands more.\nspec:\n  tlsSANs: [host-1.example.com, host-2.example.com]",
    }
    ApiVersion "api-version" Deny Offline {
        fires_when: "A k3k.io Cluster is not `k3k.io/v1beta1`.",
        why: "k3k serves no other version.",
        fix: "Write `apiVersion: k3k.io/v1beta1`.",
        example: "apiVersion: k3k.io/v1alpha1",
    }
    TypeInvalid "type-invalid" Deny Offline {
        fires_when: "A value has the wrong YAML type.",
        why: "The API server would refuse it. To kubectl, unquoted `1.33` is a number and `no` is a boolean.",
        fix: "Add or remove the quotes, or make it a list.",
        example: "spec: {version: 1.33}",
    }
    FieldUnknown "field-unknown" Warn Offline {
        fires_when: "There is a field that k3k does not have.",
        why: "The API server refuses or drops it. It is a warning because the field may be newer than this release.",
        fix: "Correct the spelling or the indentation.",
        example: "spec:\n  expose: {loadbalancer: {}}",
    }
    GuestForbidden "guest-forbidden" Deny Guard {
        fires_when: "The requester may not `get` the cluster's kubeconfig Secret, or a Secret or ConfigMap that the object names. Also when that cannot be checked.",
        why: "Each of k3k-gate's own kinds hands out power over a guest, and must give nobody more than they have.",
        fix: "Have someone with that access apply it.",
        example: "# Applied by someone who may read no Secrets.\nkind: GuestAddon\nspec: {clusterName: edge, manifests: [{configMap: cilium}]}",
    }
    GuestImmutable "guest-immutable" Deny Guard {
        fires_when: "The reference to the cluster changes.",
        why: "What the object has put into the first guest would stay there.",
        fix: "Delete the object, and create another.",
        example: "kind: GuestAddon\nspec: {clusterName: edge, manifests: [{configMap: cilium}]}\n---\nkind: GuestAddon\nspec: {clusterName: core, manifests: [{configMap: cilium}]}",
    }
    ClusterMissing "cluster-missing" Warn OwnKind {
        fires_when: "The Cluster that the object refers to does not exist.",
        why: "Nothing happens until it does. It is a warning because the two may be applied in any order.",
        fix: "Create the Cluster in the same namespace, or correct the name.",
        example: "kind: GuestAddon\nspec: {clusterName: nowhere, manifests: [{configMap: cilium}]}",
    }
    AddonConflict "addon-conflict" Deny OwnKind {
        fires_when: "Another GuestAddon already provides the cluster's CNI.",
        why: "Two CNIs would fight over every node's network.",
        fix: "Change the existing add-on, or delete it first.",
        example: "# The cluster has a CNI add-on already.\nkind: GuestAddon\nspec: {clusterName: edge, provides: cni, manifests: [{configMap: calico}]}",
    }
    AddonFlags "addon-flags" Deny OwnKind {
        fires_when: "A GuestAddon provides a CNI or a cloud controller, and the Cluster's `serverArgs` leave K3s's own one on.",
        why: "The built-in one would run beside it.",
        fix: "Add `--flannel-backend=none` and `--disable-network-policy` for a CNI, or `--disable-cloud-controller`.",
        example: "# The cluster has no serverArgs.\nkind: GuestAddon\nspec: {clusterName: plain, provides: cni, manifests: [{configMap: cilium}]}",
    }
    GroupReserved "group-reserved" Deny Guard {
        fires_when: "A PrivateAccess lists a group whose name starts with `system:`.",
        why: "Whoever can name a NetBird group `system:masters` would be the guest's admin, and RBAC cannot withdraw that.",
        fix: "Use a group of your own, and give it a `clusterRole`.",
        example: "kind: PrivateAccess\nspec:\n  clusterName: edge\n  apiKeySecretRef: {name: netbird, key: api-key}\n  groups: [{name: \"system:masters\"}]",
    }
}
