//! Findings as a compiler shows them: the line, the value underlined, and the fix below.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::Subject;
use crate::admission::Finding;

/// Always with colours: printing strips them unless the output is a terminal.
pub fn finding(subject: &Subject<'_>, finding: &Finding) -> String {
    let level = if finding.is_denial() { Level::ERROR } else { Level::WARNING };
    let title = level
        .primary_title(format!("{}: {}", finding.field, finding.problem))
        .id(finding.rule.id());
    let mut group = Group::with_title(title);
    let cluster = format!("Cluster {}", subject.title());
    match &subject.source {
        None => group = group.element(Origin::path(cluster)),
        Some(source) => {
            let span = source.span(finding);
            let origin = Origin::path(source.file_name()).line(span.line).char_column(span.column);
            group = match source.excerpt(span) {
                None => group
                    .element(origin)
                    .element(Level::NOTE.no_name().message(format!("in {cluster}"))),
                Some(excerpt) => {
                    let mark =
                        AnnotationKind::Primary.span(excerpt.marked).label(format!("in {cluster}"));
                    group.element(
                        Snippet::source(excerpt.line)
                            .path(source.file_name())
                            .line_start(span.line)
                            .annotation(mark),
                    )
                }
            };
        }
    }
    let group = group.element(Level::HELP.with_name("fix").message(&finding.fix));
    Renderer::styled().render(&[group]) + "\n\n"
}
