//! The AdmissionReview as it arrives.
//!
//! kube's own type would build a tree of each whole object, which costs more than all the rules.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::k3k;

pub const API_VERSION: &str = "admission.k8s.io/v1";

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("not an AdmissionReview: {0}")]
    Json(#[from] serde_json::Error),
    #[error("not an AdmissionReview: {0}")]
    Encoding(#[from] std::str::Utf8Error),
    #[error("not an AdmissionReview of {API_VERSION}")]
    Version,
    #[error("the review has no {0}")]
    Missing(&'static str),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a, Object> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    request: Review<'a, Object>,
}

/// The objects are raw text by default, so that a bad one still gets its uid back.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review<'a, Object = &'a RawValue> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Kind<'a>,
    pub operation: Operation,
    #[serde(borrow, default)]
    pub name: Cow<'a, str>,
    #[serde(borrow, default)]
    pub namespace: Cow<'a, str>,
    pub dry_run: Option<bool>,
    sub_resource: Option<String>,
    user_info: Option<&'a RawValue>,
    object: Option<Object>,
    old_object: Option<Object>,
}

#[derive(Deserialize)]
pub struct Kind<'a> {
    #[serde(borrow, default)]
    pub group: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
    pub uid: Option<String>,
    pub groups: Option<Vec<String>>,
    pub extra: Option<BTreeMap<String, Vec<String>>>,
}

impl<'a, Object: Deserialize<'a>> Review<'a, Object> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        let Envelope { api_version, request } = serde_json::from_str(str::from_utf8(body)?)?;
        if api_version != API_VERSION {
            Err(Malformed::Version)
        } else if request.uid.is_empty() {
            Err(Malformed::Missing("uid"))
        } else {
            Ok(request)
        }
    }

    pub fn is_about_a_cluster(&self) -> bool {
        self.kind.group == k3k::GROUP && self.kind.kind == k3k::KIND
    }

    /// Whether it creates or updates the object itself, as opposed to its status or scale.
    pub fn is_a_write(&self) -> bool {
        matches!(self.operation, Operation::Create | Operation::Update)
            && self.sub_resource.as_deref().is_none_or(str::is_empty)
    }

    /// Takes the objects out, new and old.
    pub fn split(self) -> (Review<'a>, Option<Object>, Option<Object>) {
        let Self {
            uid, kind, operation, name, namespace, dry_run, sub_resource, user_info, ..
        } = self;
        let rest = Review {
            uid,
            kind,
            operation,
            name,
            namespace,
            dry_run,
            sub_resource,
            user_info,
            object: None,
            old_object: None,
        };
        (rest, self.object, self.old_object)
    }
}

impl<'a> Review<'a> {
    /// The object, as JSON.
    pub fn object(&self) -> Result<&'a str, Malformed> {
        self.object.map(RawValue::get).ok_or(Malformed::Missing("object"))
    }

    /// The stored object, as JSON, if this is an update.
    pub fn old_object(&self) -> Result<Option<&'a str>, Malformed> {
        let old = || self.old_object.map(RawValue::get).ok_or(Malformed::Missing("oldObject"));
        (self.operation == Operation::Update).then(old).transpose()
    }

    /// A requester who cannot be read is nobody, and is allowed nothing.
    pub fn user(&self) -> User {
        self.user_info.and_then(|user| serde_json::from_str(user.get()).ok()).unwrap_or_default()
    }
}
