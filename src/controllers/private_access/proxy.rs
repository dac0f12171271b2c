//! The proxy's objects on the host, and what its Deployment's status means. Nothing here does I/O.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use k8s_openapi::api::apps::v1::{
    Deployment, DeploymentSpec, DeploymentStrategy, RollingUpdateDeployment,
};
use k8s_openapi::api::core::v1::{
    Capabilities, Container, EnvVar, EnvVarSource, HTTPGetAction, HostAlias, ObjectFieldSelector,
    PodSecurityContext, PodSpec, PodTemplateSpec, Probe, ResourceRequirements, SeccompProfile,
    Secret, SecretKeySelector, SecretVolumeSource, SecurityContext, TopologySpreadConstraint,
    Volume, VolumeMount,
};
use k8s_openapi::api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString::Int;
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::keys::{Key, Keys};
use super::kind::{LABEL, PrivateAccess, SecretKeyRef};
use crate::controllers::apply::{self, owned_by};
use crate::controllers::status::Failure;
use crate::k3k::names;
use crate::settings;
use crate::text::sha256_hex;

pub const TOKEN_KEY: &str = "token";
const UNAVAILABLE: &str = "ProxyUnavailable";
const ROLLOUT_STUCK: &str = "RolloutStuck";
const CREDENTIALS_HASH: &str = "k3k-gate.io/credentials-hash";
const VOLUME: &str = "guest-credentials";
/// The proxy has no flag for another folder.
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const PROBE_PORT: i32 = 8081;
/// Half of the shortest `tokenTtl`, so that a stuck rollout shows by the time old pods fail.
const PROGRESS_DEADLINE_SECONDS: i32 = 300;

pub struct Proxy<'a> {
    pub access: &'a PrivateAccess,
    pub settings: &'a settings::PrivateAccess,
    /// The ClusterIP and port of the cluster's Service.
    pub service: SocketAddr,
    pub keys: &'a Keys,
    pub token: &'a str,
    pub ca: &'a [u8],
}

impl Proxy<'_> {
    pub fn secret(&self) -> Secret {
        let ca = String::from_utf8_lossy(self.ca).into();
        apply::secret(self.metadata(), [(TOKEN_KEY, self.token.into()), ("ca.crt", ca)])
    }

    pub fn deployment(&self) -> Deployment {
        let pod_metadata = ObjectMeta {
            labels: Some(self.labels()),
            annotations: Some([(CREDENTIALS_HASH.into(), self.credentials_hash())].into()),
            ..ObjectMeta::default()
        };
        let one_more_first =
            RollingUpdateDeployment { max_surge: Some(Int(1)), max_unavailable: Some(Int(0)) };
        let spec = DeploymentSpec {
            replicas: Some(self.access.spec.replicas),
            selector: self.selector(),
            strategy: Some(DeploymentStrategy {
                type_: Some("RollingUpdate".into()),
                rolling_update: Some(one_more_first),
            }),
            progress_deadline_seconds: Some(PROGRESS_DEADLINE_SECONDS),
            revision_history_limit: Some(1),
            template: PodTemplateSpec { metadata: Some(pod_metadata), spec: Some(self.pod()) },
            ..DeploymentSpec::default()
        };
        Deployment { metadata: self.metadata(), spec: Some(spec), status: None }
    }

    pub fn disruption_budget(&self) -> PodDisruptionBudget {
        let spec = PodDisruptionBudgetSpec {
            selector: Some(self.selector()),
            max_unavailable: Some(Int(1)),
            // A proxy with a wrong key never gets ready, and must not hold up a node's drain.
            unhealthy_pod_eviction_policy: Some("AlwaysAllow".into()),
            min_available: None,
        };
        PodDisruptionBudget { metadata: self.metadata(), spec: Some(spec), status: None }
    }

    fn pod(&self) -> PodSpec {
        let credentials = SecretVolumeSource {
            secret_name: Some(self.access.object_name()),
            ..SecretVolumeSource::default()
        };
        PodSpec {
            containers: vec![self.container()],
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            // `<service>.<namespace>` can be a public name too, and the proxy trusts public CAs.
            host_aliases: Some(vec![HostAlias {
                ip: self.service.ip().to_string(),
                hostnames: Some(vec![self.service_name()]),
            }]),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                seccomp_profile: Some(SeccompProfile {
                    type_: "RuntimeDefault".into(),
                    localhost_profile: None,
                }),
                ..PodSecurityContext::default()
            }),
            topology_spread_constraints: Some(vec![TopologySpreadConstraint {
                topology_key: "kubernetes.io/hostname".into(),
                max_skew: 1,
                when_unsatisfiable: "ScheduleAnyway".into(),
                label_selector: Some(self.selector()),
                // Or the pods that a rollout is replacing would count.
                match_label_keys: Some(vec!["pod-template-hash".into()]),
                ..TopologySpreadConstraint::default()
            }]),
            volumes: Some(vec![Volume {
                name: VOLUME.into(),
                secret: Some(credentials),
                ..Volume::default()
            }]),
            ..PodSpec::default()
        }
    }

    fn container(&self) -> Container {
        let quantity = |name: &str, amount: &str| (name.to_owned(), Quantity(amount.into()));
        let readyz = HTTPGetAction {
            path: Some("/readyz".into()),
            port: Int(PROBE_PORT),
            ..HTTPGetAction::default()
        };
        Container {
            name: "proxy".into(),
            image: Some(self.settings.image.0.clone()),
            args: Some(self.args()),
            env: Some(vec![
                pod_name("POD_NAME"),
                from_secret("API_KEY", &self.keys.api),
                from_secret("SETUP_KEY", &self.keys.setup),
            ]),
            readiness_probe: Some(Probe { http_get: Some(readyz), ..Probe::default() }),
            resources: Some(ResourceRequirements {
                requests: Some([quantity("cpu", "100m"), quantity("memory", "128Mi")].into()),
                limits: Some([quantity("memory", "512Mi")].into()),
                claims: None,
            }),
            security_context: Some(SecurityContext {
                allow_privilege_escalation: Some(false),
                read_only_root_filesystem: Some(true),
                capabilities: Some(Capabilities { drop: Some(vec!["ALL".into()]), add: None }),
                ..SecurityContext::default()
            }),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            volume_mounts: Some(vec![VolumeMount {
                name: VOLUME.into(),
                mount_path: MOUNT_PATH.into(),
                read_only: Some(true),
                ..VolumeMount::default()
            }]),
            ..Container::default()
        }
    }

    /// The kubelet expands `$(NAME)` in one pass, so the keys themselves are never expanded.
    fn args(&self) -> Vec<String> {
        let literal = |flag: &str, value: &str| format!("--{flag}={}", value.replace('$', "$$"));
        let server = format!("https://{}:{}", self.service_name(), self.service.port());
        vec![
            "--api-key=$(API_KEY)".into(),
            "--setup-key=$(SETUP_KEY)".into(),
            "--instance-name=$(POD_NAME)".into(),
            literal("cluster-name", &self.access.mesh_name()),
            literal("kubernetes-api-server", &server),
            literal("management-url", &self.settings.management_url.0),
        ]
    }

    /// The longest form that k3k puts in the guest's certificate.
    fn service_name(&self) -> String {
        let service = names::derived(&self.access.spec.cluster_name, names::SERVICE);
        format!("{service}.{}", self.access.namespace().unwrap_or_default())
    }

    /// The proxy reads all of these once. With the token in it, the hash cannot be used to test a
    /// guess at a key.
    fn credentials_hash(&self) -> String {
        let parts = [self.token.as_bytes(), &self.keys.api.value, &self.keys.setup.value, self.ca];
        sha256_hex(&parts.join(&b'\n'))
    }

    fn metadata(&self) -> ObjectMeta {
        let mut metadata = owned_by(self.access, &self.access.object_name());
        metadata.labels.get_or_insert_default().extend(self.labels());
        metadata
    }

    /// None of k3k's: its Service and its isolation policy would select the pods.
    fn labels(&self) -> BTreeMap<String, String> {
        [(LABEL.into(), self.access.object_name())].into()
    }

    fn selector(&self) -> LabelSelector {
        LabelSelector { match_labels: Some(self.labels()), match_expressions: None }
    }
}

fn pod_name(name: &str) -> EnvVar {
    let field = ObjectFieldSelector { field_path: "metadata.name".into(), api_version: None };
    let source = EnvVarSource { field_ref: Some(field), ..EnvVarSource::default() };
    EnvVar { name: name.into(), value: None, value_from: Some(source) }
}

fn from_secret(variable: &str, key: &Key) -> EnvVar {
    let SecretKeyRef { name, key } = key.source.clone();
    let selector = SecretKeySelector { name, key, optional: None };
    let source = EnvVarSource { secret_key_ref: Some(selector), ..EnvVarSource::default() };
    EnvVar { name: variable.into(), value: None, value_from: Some(source) }
}

/// A rollout that is under way is no failure: the old pods' token is still good.
pub fn require_available(deployment: &Deployment) -> Result<(), Failure> {
    let status = deployment.status.clone().unwrap_or_default();
    let mut conditions = status.conditions.iter().flatten();
    let (reason, problem) = if status.available_replicas.unwrap_or_default() < 1 {
        (UNAVAILABLE, "no proxy pod is available")
    } else if conditions.any(|c| c.type_ == "Progressing" && c.status == "False") {
        (ROLLOUT_STUCK, "new proxy pods do not get ready, and the old ones' token will expire")
    } else {
        return Ok(());
    };
    let (namespace, name) = (deployment.namespace().unwrap_or_default(), deployment.name_any());
    let hint = format!("kubectl -n {namespace} describe deployments,pods -l {LABEL}={name}");
    Err(Failure::problem(reason, format!("{problem}; see {hint}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_variables_are_expanded() {
        let mut access = PrivateAccess::with_groups("[{name: $(API_KEY)}]");
        access.spec.cluster_name = "$(API_KEY)".into();
        let management_url = settings::ManagementUrl("https://nb.test/$$(API_KEY)".into());
        let key = || Key { source: access.spec.api_key_secret_ref.clone(), value: "k".into() };
        let proxy = Proxy {
            access: &access,
            settings: &settings::PrivateAccess { management_url, ..Default::default() },
            service: "[fd00::1]:8443".parse().unwrap(),
            keys: &Keys { api: key(), setup: key() },
            token: "t",
            ca: b"ca",
        };
        let args = proxy.args();
        let expanded: Vec<_> =
            args.iter().filter(|arg| arg.replace("$$", "").contains('$')).collect();
        assert_eq!(
            expanded,
            ["--api-key=$(API_KEY)", "--setup-key=$(SETUP_KEY)", "--instance-name=$(POD_NAME)"]
        );
    }
}
