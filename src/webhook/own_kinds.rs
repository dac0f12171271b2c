//! Reviews of our own kinds. The guard here fails closed, whatever the settings say.

use std::time::Duration;

use anyhow::Context;
use serde_json::Value;

use super::Webhook;
use super::access::{self, Object};
use super::reply::Verdict;
use super::review::{Malformed, Review};
use crate::admission::{Finding, Findings, Rule};
use crate::controllers::guard::Request;
use crate::settings::OptionalController;
use crate::text::{escaped, quoted};

/// For all calls together, and within the webhook's own timeout.
const DEADLINE: Duration = Duration::from_secs(3);

impl Webhook {
    pub(super) async fn validate_own_kind(
        &self,
        review: &Review<'_>,
    ) -> Result<Verdict, Malformed> {
        let new: Value = serde_json::from_str(review.object()?)?;
        let old: Option<Value> = review.old_object()?.map(serde_json::from_str).transpose()?;
        if old.as_ref().is_some_and(|old| old.get("spec") == new.get("spec")) {
            return Ok(Verdict::default());
        }
        let mut name = None;
        let judging = async {
            let mut guards =
                OptionalController::ALL.into_iter().flat_map(OptionalController::guards);
            let guard = guards
                .find(|guard| (guard.kind)() == review.kind.kind)
                .context("this release has no such kind")?;
            let request = (guard.read)(&new, old.as_ref())?;
            name = Some(request.name());
            self.guard(&*request, review).await
        };
        let outcome = tokio::time::timeout(DEADLINE, judging)
            .await
            .context("the API server did not answer in time");
        let findings = outcome.flatten().unwrap_or_else(|error| {
            let mut found = Findings::default();
            let problem = format!(
                "your access to the guest could not be checked: {}",
                escaped(&error.to_string(), 200)
            );
            found.add(Rule::GuestForbidden, "spec", problem, "try again");
            found.to_vec()
        });
        Ok(Verdict { name, findings, ..Verdict::default() })
    }

    async fn guard(
        &self,
        request: &dyn Request,
        review: &Review<'_>,
    ) -> anyhow::Result<Vec<Finding>> {
        let client = self.client.as_ref().context("the webhook runs with --no-host")?;
        let mut found = Findings::default();
        request.check_reference(&mut found);

        let claims = request.claims(client).await?;
        let objects = claims.iter().map(|claim| Object {
            resource: claim.resource,
            namespace: &review.namespace,
            name: &claim.name,
        });
        let answers = access::may_get(client, &review.user(), objects.collect()).await;
        for (claim, answer) in claims.iter().zip(answers) {
            if let Err(denied) = answer {
                let what = match claim.name.as_str() {
                    "" => format!("any of the namespace's {}", claim.resource),
                    name => format!("{} {}", claim.resource, quoted(name)),
                };
                let problem = format!("this would put {what} at your disposal, and {denied}");
                found.add(
                    Rule::GuestForbidden,
                    &claim.field,
                    problem,
                    "ask someone who may, or for that permission",
                );
            }
        }
        // The kind's own rules would tell the requester about objects that they may not see.
        if !found.is_empty() {
            return Ok(found.to_vec());
        }
        Ok(request.judge(client).await?.enforced(&self.settings))
    }
}
