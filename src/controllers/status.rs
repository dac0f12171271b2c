//! Conditions on an object of any kind, written at most once per pass and only when they change.

use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};
use kube::api::{ApiResource, DynamicObject, ObjectMeta, Patch};
use kube::{Api, Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Context;
use super::apply::{patch_params, post_params};
use crate::guest;
use crate::text::escaped;

/// The one False that is good news.
pub const NOT_PAUSED: &str = "NotPaused";
pub const HOST_REFUSED: &str = "HostRefused";
const NOT_PROVISIONED: &str = "GuestNotProvisioned";
const KUBECONFIG_REFUSED: &str = "KubeconfigRefused";
const UNAVAILABLE: &str = "GuestUnavailable";
/// The reasons for which there is no working guest.
pub const GUEST_REASONS: [&str; 3] = [NOT_PROVISIONED, KUBECONFIG_REFUSED, UNAVAILABLE];

const MESSAGE_LIMIT: usize = 2000;
/// In bytes; the API server refuses a longer note.
const NOTE_LIMIT: usize = 1024;
const ATTEMPTS: usize = 5;

/// A condition's reason and message. The message must not change while the facts do not: each
/// write wakes every controller that watches the object.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub reason: &'static str,
    pub message: String,
}

impl Note {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into() }
    }
}

/// Why a step did not succeed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Failure {
    /// The condition is False.
    #[error("{}", .0.message)]
    Problem(Note),
    /// The condition is Unknown.
    #[error("{}", .0.message)]
    Undecided(Note),
    /// The host failed us, which says nothing about the object. The condition stays as it is, and
    /// the pass is retried.
    #[error("{0}")]
    Transient(String),
}

impl Failure {
    pub fn problem(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Problem(Note::new(reason, message))
    }

    pub fn is(&self, reason: &str) -> bool {
        matches!(self, Self::Problem(note) if note.reason == reason)
    }

    /// For a call to a guest. `?` takes a bare `kube::Error` to be the host's.
    pub fn in_guest(error: kube::Error) -> Self {
        guest::Error::Call(error).into()
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match &error {
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 413 | 422) => {
                let said = without_tokens(&status.message);
                tracing::warn!(error = %escaped(&said, 500), "the host refused a request");
                let kind = status.details.as_ref().map_or("", |details| &details.kind);
                let subject = if kind.is_empty() { String::new() } else { format!(" for {kind}") };
                let cause = guest::deadline::brief(&error);
                let message = format!(
                    "the host refused a request{subject}: {cause}; k3k-gate's log says why"
                );
                Self::problem(HOST_REFUSED, message)
            }
            _ => Self::Transient(without_tokens(&format!("a call to the host failed: {error}"))),
        }
    }
}

/// An admission policy's message may quote the Secret that it refused, in the clear or as base64.
fn without_tokens(message: &str) -> String {
    let is_token =
        |word: &str| word.split(|c: char| !c.is_alphanumeric()).any(|run| run.len() >= 32);
    let words = message.split_whitespace().map(|word| if is_token(word) { "***" } else { word });
    words.collect::<Vec<_>>().join(" ")
}

impl From<guest::Error> for Failure {
    fn from(error: guest::Error) -> Self {
        let message = error.to_string();
        match error {
            guest::Error::NotProvisioned(_) => Self::problem(NOT_PROVISIONED, message),
            guest::Error::Kubeconfig(..) => Self::problem(KUBECONFIG_REFUSED, message),
            guest::Error::Call(_) => Self::problem(UNAVAILABLE, message),
            guest::Error::Host(error) => error.into(),
            guest::Error::NoRandomness => Self::Transient(message),
        }
    }
}

/// What one pass has to say about an object.
#[derive(Default)]
pub struct StatusUpdate {
    conditions: Vec<Condition>,
    fields: Map<String, Value>,
    has_changed_field: bool,
    transient: Option<Failure>,
}

impl StatusUpdate {
    /// `Ok` makes the condition True.
    pub fn condition(&mut self, kind: &str, outcome: Result<Note, Failure>) {
        let (status, note) = match outcome {
            Ok(note) => ("True", note),
            Err(Failure::Problem(note)) => ("False", note),
            Err(Failure::Undecided(note)) => ("Unknown", note),
            Err(failure @ Failure::Transient(_)) => return self.transient = Some(failure),
        };
        self.conditions.push(Condition {
            type_: kind.into(),
            status: status.into(),
            reason: note.reason.into(),
            message: escaped(&note.message, MESSAGE_LIMIT).to_string(),
            observed_generation: None,
            last_transition_time: Time(Timestamp::now()),
        });
    }

    /// A step that has no condition. Its failure is logged, and the pass is retried.
    pub fn step(&mut self, outcome: Result<(), Failure>) {
        self.transient = outcome.err().or(self.transient.take());
    }

    /// Another field of the status, as in a merge patch: `None` removes it.
    pub fn field<T: PartialEq + Serialize>(&mut self, name: &str, stored: &T, wanted: &T) {
        self.has_changed_field |= stored != wanted;
        self.fields.insert(name.into(), json!(wanted));
    }

    /// Writes what differs from `stored`, the object's cached conditions, and emits an Event for
    /// each condition that changed. Fails afterwards if a step was [`Failure::Transient`].
    pub async fn write<K: Resource<DynamicType = ()>>(
        mut self,
        context: &Context,
        object: &K,
        stored: &[Condition],
    ) -> anyhow::Result<()> {
        for condition in &mut self.conditions {
            condition.observed_generation = object.meta().generation;
        }
        let is_stored = |new: &Condition| {
            let is_current = |old: &&Condition| old.observed_generation == new.observed_generation;
            stored.iter().filter(is_current).any(|old| says_the_same(old, new))
        };
        if self.has_changed_field || !self.conditions.iter().all(is_stored) {
            for condition in self.patch(context, object).await? {
                announce(context, object, condition).await;
            }
        }
        self.transient.map_or(Ok(()), |failure| Err(failure.into()))
    }

    /// The list is atomic, so it is read afresh and written back whole, under its resourceVersion.
    async fn patch<K: Resource<DynamicType = ()>>(
        &self,
        context: &Context,
        object: &K,
    ) -> anyhow::Result<Vec<&Condition>> {
        let (name, namespace) = (object.name_any(), object.namespace().unwrap_or_default());
        let kind = ApiResource::erase::<K>(&());
        let api = Api::<DynamicObject>::namespaced_with(context.client.clone(), &namespace, &kind);
        for _ in 0..ATTEMPTS {
            let live = api.get_opt(&name).await?;
            // A newer generation has a pass of its own coming.
            let is_same = |live: &DynamicObject| {
                (live.uid(), live.metadata.generation) == (object.uid(), object.meta().generation)
            };
            let Some(live) = live.filter(is_same) else { return Ok(Vec::new()) };
            let before = live.data.pointer("/status/conditions").and_then(Value::as_array);
            let mut list = before.cloned().unwrap_or_default();
            let changed = self.conditions.iter().filter(|new| merge(&mut list, new)).collect();
            if before == Some(&list) && !self.has_changed_field {
                return Ok(changed);
            }
            let mut status = self.fields.clone();
            status.insert("conditions".into(), list.into());
            let patch =
                json!({"metadata": {"resourceVersion": live.resource_version()}, "status": status});
            match api.patch_status(&name, &patch_params(), &Patch::Merge(patch)).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => {}
                result => return Ok(result.map(|_| changed)?),
            }
        }
        anyhow::bail!("the status kept changing while we wrote it")
    }
}

fn says_the_same(a: &Condition, b: &Condition) -> bool {
    (&a.type_, &a.status, &a.reason, &a.message) == (&b.type_, &b.status, &b.reason, &b.message)
}

/// Puts `new` into `list`, where other entries stay raw. Returns whether it says something new.
fn merge(list: &mut Vec<Value>, new: &Condition) -> bool {
    let is_of_type = |entry: &&mut Value| entry.get("type").is_some_and(|kind| *kind == new.type_);
    let Some(entry) = list.iter_mut().find(is_of_type) else {
        list.push(json!(new));
        return true;
    };
    let old = Condition::deserialize(&*entry).ok().filter(|old| old.status == new.status);
    let last_transition_time = old.as_ref().unwrap_or(new).last_transition_time.clone();
    *entry = json!(Condition { last_transition_time, ..new.clone() });
    !old.is_some_and(|old| says_the_same(&old, new))
}

/// An Event is a courtesy: the condition is the record, so a failure here fails nothing.
async fn announce<K: Resource<DynamicType = ()>>(context: &Context, object: &K, news: &Condition) {
    let Condition { type_, status, reason, message, .. } = news;
    let mut note = format!("{type_} is {status}: {message}");
    tracing::info!(reason, "{note}");
    note.truncate(note.floor_char_boundary(NOTE_LIMIT));
    let now = Timestamp::now();
    let name = format!("{:.200}-{:x}", object.name_any(), now.as_nanosecond());
    let event = Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        regarding: Some(object.object_ref(&())),
        type_: Some(
            if status == "False" && reason != NOT_PAUSED { "Warning" } else { "Normal" }.into(),
        ),
        reason: Some(reason.clone()),
        note: Some(note),
        action: Some("Reconcile".into()),
        event_time: Some(MicroTime(now)),
        reporting_controller: Some(crate::NAME.into()),
        reporting_instance: Some(crate::NAME.into()),
        ..Event::default()
    };
    let events = context.api::<Event>(&object.namespace().unwrap_or_default());
    if let Err(error) = events.create(&post_params(), &event).await {
        tracing::warn!(%error, "cannot record an Event");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn condition(outcome: Result<Note, Failure>) -> Condition {
        let mut update = StatusUpdate::default();
        update.condition("Ours", outcome);
        update.conditions.remove(0)
    }

    #[test]
    fn keeps_other_entries_and_the_time_of_the_last_transition() {
        let (theirs, long_ago) = (json!({"type": "Ready", "odd": 1}), "2020-01-01T00:00:00Z");
        let ours = json!({
            "type": "Ours", "status": "True", "reason": "A", "message": "a", "lastTransitionTime": long_ago,
        });
        let mut list = vec![theirs.clone(), ours];
        assert!(!merge(&mut list, &condition(Ok(Note::new("A", "a")))));
        assert!(merge(&mut list, &condition(Ok(Note::new("A", "b")))));
        assert_eq!(list[1]["lastTransitionTime"], long_ago);
        assert!(merge(&mut list, &condition(Err(Failure::problem("A", "b")))));
        assert_ne!(list[1]["lastTransitionTime"], long_ago);
        assert_eq!((list.len(), &list[0]), (2, &theirs));
    }
}
