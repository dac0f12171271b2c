//! What each of our own kinds tells the webhook about itself.
//!
//! Each hands out power over a guest, so whoever writes one must have that power already.

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::{Client, ResourceExt};
use serde_json::Value;

use super::optional::OwnKind;
use crate::admission::{Findings, Rule};
use crate::k3k::names;
use crate::text::quoted;

/// An object, in the same namespace, that the requester must be allowed to `get`.
pub struct Claim {
    /// The field that names it.
    pub field: String,
    pub resource: &'static str,
    /// Empty to ask for every object of the resource.
    pub name: String,
}

impl Claim {
    /// The admin kubeconfig of the k3k Cluster `cluster`.
    pub fn kubeconfig(field: impl Into<String>, cluster: &str) -> Self {
        Self::secret(field, &names::derived(cluster, names::KUBECONFIG))
    }

    pub fn secret(field: impl Into<String>, name: &str) -> Self {
        Self { field: field.into(), resource: "secrets", name: name.into() }
    }

    pub fn config_map(field: impl Into<String>, name: &str) -> Self {
        Self { field: field.into(), resource: "configmaps", name: name.into() }
    }
}

/// The webhook runs these on every create and change of `spec`, under one deadline, and refuses
/// the request if one fails. They may read from the host: these kinds are written rarely.
pub trait Guarded: OwnKind {
    /// The field that leads to the cluster, and its value. It is immutable.
    fn cluster_reference(&self) -> (&'static str, &str);

    /// The cluster's kubeconfig, and each Secret and ConfigMap that the object names.
    fn claims(&self, host: &Client) -> impl Future<Output = kube::Result<Vec<Claim>>> + Send;

    /// The kind's own rules. They run only for a requester whose claims hold.
    fn judge(
        &self,
        old: Option<&Self>,
        host: &Client,
    ) -> impl Future<Output = kube::Result<Findings>> + Send;
}

/// Reports that the object of `kind` which `referrer` names does not exist.
pub fn report_missing(kind: &str, referrer: &impl Guarded, found: &mut Findings) {
    let (field, name) = referrer.cluster_reference();
    let problem = format!("there is no {kind} {} in this namespace", quoted(name));
    found.add(Rule::ClusterMissing, field, problem, "create it, or correct the name");
}

/// A [`Guarded`] kind with its type erased, so that the webhook can choose one by name.
pub struct Guard {
    pub kind: fn() -> String,
    pub read: fn(new: &Value, old: Option<&Value>) -> serde_json::Result<AnyRequest>,
}

type AnyRequest = Box<dyn Request>;

impl Guard {
    pub const fn of<K: Guarded>() -> Self {
        Self {
            kind: || K::kind(&()).into(),
            read: |new, old| {
                Ok(Box::new(Objects {
                    new: K::deserialize(new)?,
                    old: old.map(K::deserialize).transpose()?,
                }))
            },
        }
    }
}

pub trait Request: Send + Sync {
    fn name(&self) -> String;
    fn check_reference(&self, found: &mut Findings);
    fn claims<'a>(&'a self, host: &'a Client) -> BoxFuture<'a, kube::Result<Vec<Claim>>>;
    fn judge<'a>(&'a self, host: &'a Client) -> BoxFuture<'a, kube::Result<Findings>>;
}

struct Objects<K> {
    new: K,
    old: Option<K>,
}

impl<K: Guarded> Request for Objects<K> {
    fn name(&self) -> String {
        self.new.name_any()
    }

    fn check_reference(&self, found: &mut Findings) {
        let (field, new) = self.new.cluster_reference();
        if let Some((_, old)) =
            self.old.as_ref().map(K::cluster_reference).filter(|(_, old)| *old != new)
        {
            let problem = format!(
                "this would move from {} to {}, and leave its work behind",
                quoted(old),
                quoted(new)
            );
            found.add(
                Rule::GuestImmutable,
                field,
                problem,
                format!("create another {}", K::kind(&())),
            );
        }
    }

    fn claims<'a>(&'a self, host: &'a Client) -> BoxFuture<'a, kube::Result<Vec<Claim>>> {
        self.new.claims(host).boxed()
    }

    fn judge<'a>(&'a self, host: &'a Client) -> BoxFuture<'a, kube::Result<Findings>> {
        self.new.judge(self.old.as_ref(), host).boxed()
    }
}
