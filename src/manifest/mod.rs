//! YAML and JSON files, read as kubectl reads them, with the position of every value.

mod node;
mod parse;
mod scalar;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use node::{Node, Span};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::k3k::without_nulls;
use crate::text::escaped;

/// Why a file, or one document in it, could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{}:{}: {cause}", span.line, span.column)]
pub struct Unreadable {
    pub span: Span,
    pub cause: String,
}

pub struct Document {
    pub root: Node,
    /// How many values it has with its aliases expanded. Every 16 bytes of text count as one more.
    pub size: usize,
    /// Repeated keys, each with whether it is at the top level.
    repeats: Vec<(Unreadable, bool)>,
}

/// UTF-8, or what a byte-order mark says. As in kubectl, a stray byte becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The documents one at a time. A broken one does not hide those after it.
pub fn documents(text: &str) -> impl Iterator<Item = Result<Document, Unreadable>> {
    let mut budget = parse::AliasBudget::for_file(text);
    let mut origin = Span { start: 0, end: 0, line: 1, column: 1 };
    pieces(text).into_iter().flat_map(move |piece| {
        let documents = parse::documents(piece, origin, &mut budget);
        origin.start += piece.len();
        origin.line += piece.matches('\n').count();
        documents
    })
}

/// Cuts the text where kubectl does: between JSON values, or before each `---` line.
fn pieces(text: &str) -> Vec<&str> {
    let mut cuts = json_value_ends(text).unwrap_or_else(|| document_starts(text));
    cuts.push(text.len());
    let starts = std::iter::once(0).chain(cuts.iter().copied());
    starts.zip(&cuts).filter_map(|(start, end)| text.get(start..*end)).collect()
}

fn json_value_ends(text: &str) -> Option<Vec<usize>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut ends = Vec::new();
    while let Some(value) = values.next() {
        value.ok()?;
        ends.push(values.byte_offset());
    }
    text.trim_start().starts_with('{').then_some(ends)
}

fn document_starts(text: &str) -> Vec<usize> {
    let (mut starts, mut offset, mut follows_directive) = (Vec::new(), 0, false);
    for line in text.split_inclusive('\n') {
        let is_marker = line
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        if is_marker && !std::mem::take(&mut follows_directive) {
            starts.push(offset);
        }
        follows_directive |= line.starts_with('%');
        offset += line.len();
    }
    starts
}

impl Document {
    /// The objects that `is_wanted(apiVersion, kind)`, looking into lists.
    ///
    /// A repeated key is an error if it could hide or change one of them. At the top level it
    /// usually means that a `---` is missing.
    pub fn objects(self, is_wanted: fn(&str, &str) -> bool) -> Result<Vec<Node>, Unreadable> {
        let mut objects = Vec::new();
        collect(&self.root, is_wanted, &mut objects);
        match self
            .repeats
            .into_iter()
            .find(|(_, is_top_level)| *is_top_level || !objects.is_empty())
        {
            Some((repeat, _)) => Err(repeat),
            None => Ok(objects),
        }
    }
}

fn collect(node: &Node, is_wanted: fn(&str, &str) -> bool, objects: &mut Vec<Node>) {
    let text = |key| node.get(key).and_then(Node::as_str).unwrap_or_default();
    if is_wanted(text("apiVersion"), text("kind")) {
        objects.push(node.clone());
    }
    let list = if text("kind").ends_with("List") { node.get("items") } else { Some(node) };
    for item in list.map(Node::items).unwrap_or_default() {
        collect(item, is_wanted, objects);
    }
}

/// Reads a file of one document into `T`. An empty file, like an empty section, means the defaults.
pub fn read_one<T: Default + DeserializeOwned>(text: &str) -> Result<T, Unreadable> {
    let mut documents = documents(text)
        .filter(|document| !matches!(document, Ok(document) if document.root.is_null()));
    let Some(Document { root, repeats, .. }) = documents.next().transpose()? else {
        return Ok(T::default());
    };
    if let Some((repeat, _)) = repeats.into_iter().next() {
        return Err(repeat);
    }
    if let Some(second) = documents.next().transpose()? {
        return Err(Unreadable {
            span: second.root.span,
            cause: "a second document; this file takes only one".into(),
        });
    }
    serde_path_to_error::deserialize(without_nulls(&root.to_json())).map_err(|error| {
        let cause = escaped(&error.to_string(), 400).to_string();
        Unreadable { span: root.locate(&error.path().to_string()).key, cause }
    })
}
