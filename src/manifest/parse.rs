//! Builds nodes from the YAML parser's events, within limits on nesting and aliases.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use serde_json::Value;
use serde_saphyr::granit_parser::{self as yaml, Event, ScalarStyle, StrInput};

use super::node::{Content, Node, Span};
use super::{Document, Unreadable, scalar};
use crate::text::{escaped, quoted};

const MAX_DEPTH: usize = 100;

/// How many more values the aliases of a file may add. Every 16 bytes of text count as one more.
pub struct AliasBudget(usize);

impl AliasBudget {
    pub fn for_file(text: &str) -> Self {
        Self(250_000 + text.len())
    }
}

/// Parses `text`, which starts at `origin` in its file, up to its first error.
pub fn documents(
    text: &str,
    origin: Span,
    budget: &mut AliasBudget,
) -> Vec<Result<Document, Unreadable>> {
    let mut options = yaml::Options::default();
    options.set_emit_comments(false);
    let parser = yaml::Parser::new_from_str_with_options(text, options);
    let mut builder =
        Builder { parser, text, origin, budget, anchors: HashMap::new(), repeats: Vec::new() };
    let mut documents = Vec::new();
    while documents.last().is_none_or(Result::is_ok)
        && let Some(document) = builder.document().transpose()
    {
        documents.push(document);
    }
    documents
}

struct Builder<'a> {
    parser: yaml::Parser<'a, StrInput<'a>>,
    text: &'a str,
    origin: Span,
    budget: &'a mut AliasBudget,
    anchors: HashMap<usize, Built>,
    repeats: Vec<(Unreadable, bool)>,
}

/// A node, with its size and height once every alias in it is expanded.
#[derive(Clone)]
struct Built {
    node: Node,
    size: usize,
    height: usize,
}

impl<'a> Builder<'a> {
    fn document(&mut self) -> Result<Option<Document>, Unreadable> {
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(None),
                (Event::DocumentStart(..), _) => break,
                _ => {}
            }
        }
        let root = self.value(0)?;
        // Text left over after the value is an error in this document, not in the next.
        self.next()?;
        Ok(root.map(|root| Document {
            root: root.node,
            size: root.size,
            repeats: std::mem::take(&mut self.repeats),
        }))
    }

    /// The next value, or `None` at the end of the enclosing list or mapping.
    fn value(&mut self, depth: usize) -> Result<Option<Built>, Unreadable> {
        let (event, span) = self.next()?;
        let too_deep =
            || Unreadable { span, cause: format!("values are nested more than {MAX_DEPTH} deep") };
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        let anchor = event.anchor_id();
        let (mut size, mut height) = (1, 0);
        let mut child = |builder: &mut Self| {
            let built = builder.value(depth + 1)?;
            Ok(built.map(|built| {
                (size, height) = (size + built.size, height.max(built.height + 1));
                built.node
            }))
        };
        let content = match event {
            Event::Alias(id) => {
                let built = self.expand(id, span)?;
                return if depth + built.height > MAX_DEPTH {
                    Err(too_deep())
                } else {
                    Ok(Some(built))
                };
            }
            Event::Scalar(text, style, _, tag) => {
                size += text.len() / 16;
                let is_typed = |tag: &yaml::Tag| {
                    matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null"))
                };
                let is_resolved = tag.map_or(style == ScalarStyle::Plain, |tag| is_typed(&tag));
                Content::Scalar(if is_resolved { scalar::resolve(&text) } else { text.into() })
            }
            Event::SequenceStart(..) => Content::List(
                std::iter::from_fn(|| child(self).transpose()).collect::<Result<_, _>>()?,
            ),
            Event::MappingStart(..) => {
                let mut mapping = Mapping::default();
                while let Some(key) = child(self)?
                    && let Some(value) = child(self)?
                {
                    self.repeats
                        .extend(mapping.add(&key, value)?.map(|repeat| (repeat, depth == 0)));
                }
                Content::Map(mapping.fields)
            }
            _ => return Ok(None),
        };
        let built = Built { node: Node { span, content: Rc::new(content) }, size, height };
        self.anchors.extend(anchor.map(|id| (id, built.clone())));
        Ok(Some(built))
    }

    fn expand(&mut self, id: usize, span: Span) -> Result<Built, Unreadable> {
        let unreadable = |cause: &str| Unreadable { span, cause: cause.into() };
        let built = self
            .anchors
            .get(&id)
            .ok_or_else(|| unreadable("this alias is inside its own anchor"))?;
        let left = self.budget.0.checked_sub(built.size);
        self.budget.0 =
            left.ok_or_else(|| unreadable("the aliases in this file expand to too many values"))?;
        Ok(built.clone())
    }

    fn next(&mut self) -> Result<(Event<'a>, Span), Unreadable> {
        match self.parser.next_event() {
            None => Ok((Event::StreamEnd, self.origin)),
            Some(Ok((event, span))) => Ok((event, self.span(span.start, span.end))),
            Some(Err(error)) => {
                let mark = *error.marker();
                let mut cause = escaped(&error.info(), 200).to_string();
                let line = self.text.lines().nth(mark.line().saturating_sub(1)).unwrap_or_default();
                if line.trim_start_matches(' ').starts_with('\t') {
                    cause = "a tab indents this line, and YAML allows only spaces".into();
                } else if self.text.lines().take(mark.line()).any(|line| line.contains(":\u{a0}")) {
                    cause += "; a colon on or above this line is followed by a no-break space";
                } else if line.contains("{{") {
                    cause += "; if this is a template, check its output instead";
                }
                Err(Unreadable { span: self.span(mark, mark), cause })
            }
        }
    }

    fn span(&self, start: yaml::Marker, end: yaml::Marker) -> Span {
        let offset =
            |mark: yaml::Marker| self.origin.start + mark.byte_offset().unwrap_or_default();
        let line = self.origin.line + start.line().saturating_sub(1);
        Span { start: offset(start), end: offset(end), line, column: start.col() + 1 }
    }
}

#[derive(Default)]
struct Mapping {
    fields: BTreeMap<String, (Span, Node)>,
    /// The line of each key that was written here, as opposed to merged in.
    written: HashMap<String, usize>,
}

impl Mapping {
    /// Returns the error for a repeated key, which leaves the rest of the document readable.
    fn add(&mut self, key: &Node, value: Node) -> Result<Option<Unreadable>, Unreadable> {
        let unreadable = |cause| Unreadable { span: key.span, cause };
        let name = match &*key.content {
            Content::Scalar(Value::String(name)) => name.clone(),
            Content::Scalar(other) => other.to_string(),
            _ => {
                return Err(unreadable(
                    "a key must be plain text; if this is a template, check its output instead"
                        .into(),
                ));
            }
        };
        if name == "<<" {
            return self
                .merge(&value)
                .map(|()| None)
                .ok_or_else(|| unreadable("<< takes a mapping or a list of mappings".into()));
        }
        let first = self.written.insert(name.clone(), key.span.line);
        let repeat = first.map(|line| {
            unreadable(format!("duplicate key {}, first given on line {line}", quoted(&name)))
        });
        self.fields.insert(name, (key.span, value));
        Ok(repeat)
    }

    /// As in kubectl, and unlike the YAML specification, a merge replaces the keys written above it.
    fn merge(&mut self, value: &Node) -> Option<()> {
        let sources = if let Content::List(items) = &*value.content {
            items
        } else {
            std::slice::from_ref(value)
        };
        for source in sources.iter().rev() {
            let Content::Map(fields) = &*source.content else { return None };
            self.fields.extend(fields.clone());
        }
        Some(())
    }
}
