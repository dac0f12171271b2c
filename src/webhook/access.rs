//! Asks the API server what the requester may read. It is the only call that admission makes.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::api::{Api, PostParams};
use tokio::time::{Instant, timeout_at};

use super::review::User;

/// For all of a review's questions together, and within the webhook's own timeout.
const DEADLINE: Duration = Duration::from_secs(2);
const AT_ONCE: usize = 8;

/// An object of the core API group.
pub struct Object<'a> {
    pub resource: &'static str,
    pub namespace: &'a str,
    pub name: &'a str,
}

#[derive(Debug, thiserror::Error)]
pub enum Denied {
    #[error("you may not get it")]
    Forbidden,
    #[error("the API server did not say whether you may get it, so try again")]
    Unknown,
}

/// One answer for each object, in order. Anything but a clear yes is a no.
pub async fn may_get(
    client: &kube::Client,
    user: &User,
    objects: Vec<Object<'_>>,
) -> Vec<Result<(), Denied>> {
    let deadline = Instant::now() + DEADLINE;
    let api = Api::all(client.clone());
    let questions: Vec<_> =
        objects.iter().map(|object| ask(&api, user, object, deadline)).collect();
    futures::stream::iter(questions).buffered(AT_ONCE).collect().await
}

async fn ask(
    api: &Api<SubjectAccessReview>,
    user: &User,
    object: &Object<'_>,
    deadline: Instant,
) -> Result<(), Denied> {
    if Instant::now() >= deadline {
        return Err(Denied::Unknown);
    }
    let spec = SubjectAccessReviewSpec {
        user: Some(user.username.clone()),
        uid: user.uid.clone(),
        groups: user.groups.clone(),
        extra: user.extra.clone(),
        resource_attributes: Some(ResourceAttributes {
            verb: Some("get".into()),
            version: Some("v1".into()),
            resource: Some(object.resource.into()),
            namespace: Some(object.namespace.into()),
            name: Some(object.name.into()),
            ..Default::default()
        }),
        ..Default::default()
    };
    let (params, question) =
        (PostParams::default(), SubjectAccessReview { spec, ..Default::default() });
    let answer = timeout_at(deadline, Box::pin(api.create(&params, &question))).await;
    match answer.map_err(anyhow::Error::from).and_then(|answer| Ok(answer?)) {
        Ok(answer) if answer.status.as_ref().is_some_and(|status| status.allowed) => Ok(()),
        Ok(_) => Err(Denied::Forbidden),
        Err(error) => {
            tracing::warn!(%error, "a SubjectAccessReview failed");
            Err(Denied::Unknown)
        }
    }
}
