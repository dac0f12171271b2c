//! The output of `check` and `audit`. It is written as it comes, so memory does not grow with it.

mod github;
mod sarif;
mod source;
mod text;

use std::io::{Result, Write};
use std::process::ExitCode;

use serde::Serialize;
pub use source::Source;

use super::{EXIT_FAILED, EXIT_REFUSED, complain, print};
use crate::admission::Finding;

#[derive(clap::Args)]
pub struct Options {
    /// Fail on warnings too, and when there is no Cluster
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(short, long, default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    /// SARIF 2.1.0, for code scanning
    Sarif,
    /// Annotations for GitHub Actions
    Github,
}

/// The Cluster that findings are about.
pub struct Subject<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// `None` for a stored Cluster.
    pub source: Option<Source<'a>>,
}

/// A finding as `--output json` prints it, and as the other formats read it.
#[derive(Serialize)]
struct Record<'a> {
    file: Option<&'a str>,
    line: Option<usize>,
    column: Option<usize>,
    namespace: &'a str,
    name: &'a str,
    rule: &'static str,
    severity: &'static str,
    field: &'a str,
    message: String,
}

impl<'a> Record<'a> {
    fn new(subject: &'a Subject<'a>, finding: &'a Finding) -> Self {
        let span = subject.source.as_ref().map(|source| source.span(finding));
        Self {
            file: subject.source.as_ref().map(Source::file_name),
            line: span.map(|span| span.line),
            column: span.map(|span| span.column),
            namespace: subject.namespace,
            name: subject.name,
            rule: finding.rule.id(),
            severity: finding.severity.as_str(),
            field: &finding.field,
            message: finding.message().to_string(),
        }
    }
}

impl Subject<'_> {
    fn title(&self) -> String {
        let parts = [self.namespace, self.name].into_iter().filter(|part| !part.is_empty());
        parts.map(|part| crate::text::plain(part).to_string()).collect::<Vec<_>>().join("/")
    }
}

pub struct Report {
    options: Options,
    clusters: usize,
    refused: usize,
    denials: usize,
    warnings: usize,
    unreadable: Vec<String>,
}

impl Report {
    pub fn begin(options: Options) -> Result<Self> {
        match options.output {
            Format::Json => print("[")?,
            Format::Sarif => print(&sarif::head())?,
            Format::Text | Format::Github => {}
        }
        Ok(Self {
            options,
            clusters: 0,
            refused: 0,
            denials: 0,
            warnings: 0,
            unreadable: Vec::new(),
        })
    }

    pub fn cluster(&mut self, subject: &Subject<'_>, findings: &[Finding]) -> Result<()> {
        self.clusters += 1;
        self.refused += usize::from(findings.iter().any(Finding::is_denial));
        for finding in findings {
            let comma = if self.denials + self.warnings == 0 { "" } else { "," };
            print(&match self.options.output {
                Format::Text => text::finding(subject, finding),
                Format::Json => {
                    format!("{comma}\n  {}", serde_json::to_string(&Record::new(subject, finding))?)
                }
                Format::Sarif => format!("{comma}\n{}", sarif::result(subject, finding)),
                Format::Github => github::finding(subject, finding),
            })?;
            *if finding.is_denial() { &mut self.denials } else { &mut self.warnings } += 1;
        }
        Ok(())
    }

    pub fn unreadable(&mut self, error: &anyhow::Error) -> Result<()> {
        let message = format!("{error:#}");
        if self.options.output == Format::Github {
            print(&github::unreadable(&message))?;
        }
        complain(&message);
        self.unreadable.push(message);
        Ok(())
    }

    /// Prints the summary, followed by `notes` on what was not checked.
    pub fn finish(self, notes: &[String]) -> Result<ExitCode> {
        let summary = self.summary(notes);
        match self.options.output {
            Format::Text | Format::Github => print(&summary)?,
            Format::Json => print(if self.denials + self.warnings == 0 { "]\n" } else { "\n]\n" })?,
            Format::Sarif => print(&sarif::tail(&self.unreadable))?,
        }
        if matches!(self.options.output, Format::Json | Format::Sarif) {
            write!(std::io::stderr(), "{summary}")?;
        }
        let is_suspect = self.warnings > 0 || self.clusters == 0;
        Ok(if !self.unreadable.is_empty() {
            EXIT_FAILED.into()
        } else if self.denials > 0 || (self.options.strict && is_suspect) {
            EXIT_REFUSED.into()
        } else {
            ExitCode::SUCCESS
        })
    }

    fn summary(&self, notes: &[String]) -> String {
        let counted = |count: usize, noun: &str| {
            format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
        };
        let mut lines = vec![match self.clusters {
            0 => "No k3k Cluster found, so nothing was checked.".to_owned(),
            clusters => {
                let (denials, warnings) =
                    (counted(self.denials, "error"), counted(self.warnings, "warning"));
                format!(
                    "{} checked, {} refused: {denials}, {warnings}.",
                    counted(clusters, "Cluster"),
                    self.refused
                )
            }
        }];
        if !self.unreadable.is_empty() {
            lines.push(format!("{} could not be read.", counted(self.unreadable.len(), "input")));
        }
        if self.clusters > 0 {
            lines.extend_from_slice(notes);
        }
        lines.join("\n") + "\n"
    }
}
