//! A parsed value that remembers where it was written.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

/// A range of bytes, and where it starts for a reader. Lines and columns count from 1.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: usize,
    pub end: usize,
    pub line: usize,
    pub column: usize,
}

/// Cheap to clone, so that an alias shares its anchor's content.
#[derive(Clone)]
pub struct Node {
    pub span: Span,
    pub(super) content: Rc<Content>,
}

pub(super) enum Content {
    Scalar(Value),
    List(Vec<Node>),
    /// Each value with the span of its key.
    Map(BTreeMap<String, (Span, Node)>),
}

/// Where to point for a field.
pub struct Location {
    pub key: Span,
    /// The value if it is a scalar, else the key.
    pub value: Span,
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|(_, value)| value)
    }

    pub fn items(&self) -> &[Self] {
        match &*self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &*self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(*self.content, Content::Scalar(Value::Null))
    }

    pub fn to_json(&self) -> Value {
        match &*self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => {
                fields.iter().map(|(key, (_, value))| (key.clone(), value.to_json())).collect()
            }
        }
    }

    /// Finds a path such as `spec.tlsSANs[0]` or `metadata.labels[a.b/c]`, or its nearest parent.
    pub fn locate(&self, field: &str) -> Location {
        let (mut key, mut node, mut rest) = (self.span, self, field);
        while let Some((step, after)) = next_step(rest) {
            let item = || step.parse().ok().and_then(|index: usize| node.items().get(index));
            let Some(child) = node.entry(step).or_else(|| item().map(|item| (item.span, item)))
            else {
                break;
            };
            (key, node, rest) = (child.0, child.1, after);
        }
        let is_written_scalar = matches!(*node.content, Content::Scalar(_)) && !node.is_null();
        Location { key, value: if is_written_scalar { node.span } else { key } }
    }

    fn entry(&self, key: &str) -> Option<(Span, &Self)> {
        match &*self.content {
            Content::Map(fields) => fields.get(key).map(|(span, value)| (*span, value)),
            _ => None,
        }
    }
}

fn next_step(path: &str) -> Option<(&str, &str)> {
    let path = path.strip_prefix('.').unwrap_or(path);
    match path.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']'),
        None if path.is_empty() => None,
        None => path.split_at_checked(path.find(['.', '[']).unwrap_or(path.len())),
    }
}
