//! Reviews of k3k Clusters.

use super::Webhook;
use super::access::{self, Object};
use super::reply::Verdict;
use super::review::{Malformed, Operation, Review};
use crate::admission::{self, Change, Finding, Findings, Rule};
use crate::k3k::Cluster;
use crate::settings::Level;

pub struct Objects {
    new: Cluster,
    old: Option<Cluster>,
    /// The new object has a field of the wrong type, on which the CRD's schema has the last word.
    is_misshapen: bool,
}

impl Objects {
    /// Reads a sound review of a Cluster in one pass over the body. Any other takes [`Self::of`].
    pub fn with_review(body: &[u8]) -> Option<(Review<'_>, Self)> {
        let (review, new, old) = Review::<Cluster>::parse(body).ok()?.split();
        let is_update = review.operation == Operation::Update;
        let is_sound =
            review.is_a_write() && review.is_about_a_cluster() && old.is_some() == is_update;
        let objects = Self::new(&review, new.filter(|_| is_sound)?, old, false);
        Some((review, objects))
    }

    pub fn of(review: &Review<'_>) -> Result<Self, Malformed> {
        let (new, dropped) = Cluster::read(review.object()?)?;
        let old = review.old_object()?.map(Cluster::read).transpose()?.map(|(old, _)| old);
        let is_misshapen = dropped.iter().any(|field| !field.starts_with("status"));
        Ok(Self::new(review, new, old, is_misshapen))
    }

    fn new(
        review: &Review<'_>,
        mut new: Cluster,
        mut old: Option<Cluster>,
        is_misshapen: bool,
    ) -> Self {
        for cluster in
            old.iter_mut().chain([&mut new]).filter(|cluster| cluster.namespace().is_empty())
        {
            cluster.metadata.namespace = Some(review.namespace.to_string());
        }
        // The API server ignores the status that a client sends, but only after mutation.
        new.status = old.as_ref().map(|old| old.status.clone()).unwrap_or_default();
        Self { new, old, is_misshapen }
    }
}

impl Webhook {
    pub(super) fn mutate_cluster(&self, review: &Review<'_>) -> Result<Verdict, Malformed> {
        let Objects { new, old, is_misshapen: false } = Objects::of(review)? else {
            return Ok(Verdict::default());
        };
        let mutation = admission::mutate(
            review.object()?,
            new,
            old.as_ref(),
            &self.host.read(),
            &self.settings,
        );
        Ok(mutation.map_or_else(
            |_| Verdict::default(),
            |mutation| Verdict {
                name: mutation.cluster.metadata.name,
                findings: mutation.findings,
                patch: mutation.patch,
            },
        ))
    }

    pub(super) async fn validate_cluster(&self, review: &Review<'_>, objects: &Objects) -> Verdict {
        let Objects { new, old, is_misshapen } = objects;
        let change = Change { new, old: old.as_ref() };
        // This runs even on a misshapen object, so that one odd field cannot get a Secret past it.
        let mut findings = self.forbidden_secrets(change, review).await;
        if !is_misshapen {
            findings.extend(admission::validate(change, &self.host.read(), &self.settings));
        }
        Verdict { name: new.metadata.name.clone(), findings, ..Verdict::default() }
    }

    async fn forbidden_secrets(&self, change: Change<'_>, review: &Review<'_>) -> Vec<Finding> {
        let secrets = admission::new_foreign_secrets(change);
        let is_off = self.settings.rules.get(&Rule::SecretForbidden) == Some(&Level::Off);
        let Some(client) = self.client.as_ref().filter(|_| !secrets.is_empty() && !is_off) else {
            return Vec::new();
        };
        let objects = secrets.iter().map(|secret| Object {
            resource: "secrets",
            namespace: secret.namespace,
            name: secret.name,
        });
        // Boxed, so that the usual review does not carry this large future around.
        let answers = Box::pin(access::may_get(client, &review.user(), objects.collect())).await;
        let mut found = Findings::default();
        for (secret, answer) in secrets.iter().zip(answers) {
            if let Err(denied) = answer {
                secret.forbid(&denied.to_string(), &mut found);
            }
        }
        found.enforced(&self.settings)
    }
}
