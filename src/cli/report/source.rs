//! Where in a file a finding points, and the text to show for it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::admission::{Finding, Rule};
use crate::cli::input::TextFile;
use crate::manifest::{Node, Span};
use crate::text::is_invisible;

/// How many characters are shown before a value, and from its start on.
const CONTEXT: usize = 240;

pub struct Source<'a> {
    file: &'a TextFile,
    cluster: &'a Node,
    /// The start and end of each secret value.
    secrets: BTreeMap<usize, usize>,
}

/// One line of source that is safe to print, and the part of it to underline.
pub struct Excerpt {
    pub line: String,
    pub marked: Range<usize>,
}

impl<'a> Source<'a> {
    pub fn new(file: &'a TextFile, cluster: &'a Node, secret_fields: &[String]) -> Self {
        let spans = secret_fields.iter().map(|field| cluster.locate(field).value);
        Self { file, cluster, secrets: spans.map(|span| (span.start, span.end)).collect() }
    }

    pub fn file_name(&self) -> &'a str {
        &self.file.name
    }

    pub fn span(&self, finding: &Finding) -> Span {
        let location = self.cluster.locate(&finding.field);
        if finding.rule == Rule::FieldUnknown { location.key } else { location.value }
    }

    /// `None` far into a line, as in minified JSON, where an excerpt would show only noise.
    pub fn excerpt(&self, span: Span) -> Option<Excerpt> {
        if span.column > CONTEXT {
            return None;
        }
        let (before, after) = self.file.text.split_at_checked(span.start)?;
        let is_on_the_line = |(_, c): &(usize, char)| !matches!(c, '\n' | '\r');
        let mut chars: Vec<_> =
            before.char_indices().rev().take(CONTEXT).take_while(is_on_the_line).collect();
        chars.reverse();
        let rest = after.char_indices().map(|(offset, c)| (span.start + offset, c));
        chars.extend(rest.take(CONTEXT).take_while(is_on_the_line));

        let shown = |(offset, c): &(usize, char)| match c {
            _ if self.secrets.range(..=offset).next_back().is_some_and(|(_, end)| offset < end) => {
                '*'
            }
            '\t' => ' ',
            _ if is_invisible(*c) => char::REPLACEMENT_CHARACTER,
            _ => *c,
        };
        let length_up_to = |end| {
            chars.iter().take_while(|(offset, _)| *offset < end).map(|c| shown(c).len_utf8()).sum()
        };
        Some(Excerpt {
            line: chars.iter().map(shown).collect(),
            marked: length_up_to(span.start)..length_up_to(span.end),
        })
    }
}
