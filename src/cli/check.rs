//! `k3k-gate check`: the webhook's verdict on files, with no cluster.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::anyhow;
use walkdir::{DirEntry, WalkDir};

use super::input::{SettingsFile, TextFile, printable};
use super::report::{self, Report, Source, Subject};
use crate::admission::facts::HostFacts;
use crate::admission::{Needs, Rule, offline};
use crate::k3k::Cluster;
use crate::manifest::Node;
use crate::settings::{Level, Settings};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders (searched for .yaml, .yml and .json), or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The stored Clusters, to judge those of the same name as updates
    #[arg(long, value_name = "FILE")]
    old: Option<PathBuf>,
    #[command(flatten)]
    settings: SettingsFile,
    #[command(flatten)]
    report: report::Options,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let settings = args.settings.load()?;
    let stored = args.old.as_deref().map(Stored::read).transpose()?;
    let mut checker =
        Checker { settings, stored, unmatched: 0, report: Report::begin(args.report)? };
    for path in args.paths.iter().flat_map(|path| files(path)) {
        match path.and_then(|path| TextFile::read(&path)) {
            Ok(file) => checker.file(&file)?,
            Err(error) => checker.report.unreadable(&error)?,
        }
    }

    let is_skipped = |rule: &&Rule| {
        rule.info().needs == Needs::Host && checker.settings.rules.get(rule) != Some(&Level::Off)
    };
    let skipped: Vec<_> = Rule::ALL.iter().filter(is_skipped).map(|rule| rule.id()).collect();
    let mut notes = Vec::new();
    if !skipped.is_empty() {
        notes.push(format!("Not run without a host: {}.", skipped.join(", ")));
    }
    if checker.unmatched > 0 {
        notes.push(format!(
            "Judged as new, since --old has no Cluster of that name: {}.",
            checker.unmatched
        ));
    }
    Ok(checker.report.finish(&notes)?)
}

struct Checker {
    settings: Settings,
    stored: Option<Stored>,
    unmatched: usize,
    report: Report,
}

impl Checker {
    fn file(&mut self, file: &TextFile) -> std::io::Result<()> {
        for cluster in file.clusters() {
            match cluster {
                Ok(node) => self.cluster(file, &node)?,
                Err(error) => self.report.unreadable(&error)?,
            }
        }
        Ok(())
    }

    fn cluster(&mut self, file: &TextFile, node: &Node) -> std::io::Result<()> {
        let metadata = |key| {
            node.get("metadata")
                .and_then(|metadata| metadata.get(key)?.as_str())
                .unwrap_or_default()
        };
        let (namespace, name) = (metadata("namespace"), metadata("name"));
        let old = self.stored.as_ref().and_then(|stored| stored.find(namespace, name));
        self.unmatched += usize::from(self.stored.is_some() && old.is_none());
        let verdict = offline::admit(node.to_json(), old, &HostFacts::default(), &self.settings);
        let source = Source::new(file, node, &verdict.secret_fields);
        self.report.cluster(&Subject { namespace, name, source: Some(source) }, &verdict.findings)
    }
}

/// The Clusters of `--old`, by name.
struct Stored(HashMap<String, HashMap<String, Cluster>>);

impl Stored {
    fn read(path: &Path) -> anyhow::Result<Self> {
        let file = TextFile::read(path)?;
        let mut by_name = HashMap::<_, HashMap<_, _>>::new();
        for node in file.clusters() {
            let (cluster, _) = Cluster::salvage(&node?.to_json());
            by_name
                .entry(cluster.name().to_owned())
                .or_default()
                .insert(cluster.namespace().to_owned(), cluster);
        }
        Ok(Self(by_name))
    }

    /// Either side may leave the namespace to kubectl, as long as the match is the only one.
    fn find(&self, namespace: &str, name: &str) -> Option<&Cluster> {
        let namesakes = self.0.get(name)?;
        let only =
            || namesakes.values().next().filter(|_| namespace.is_empty() && namesakes.len() == 1);
        namesakes.get(namespace).or_else(|| namesakes.get("")).or_else(only)
    }
}

/// The path itself, or the manifests below it in order of name. Hidden folders are passed over.
fn files(path: &Path) -> Box<dyn Iterator<Item = anyhow::Result<PathBuf>>> {
    if !path.is_dir() {
        return Box::new(std::iter::once(Ok(path.to_owned())));
    }
    let is_hidden = |entry: &DirEntry| {
        entry.depth() > 0
            && entry.file_type().is_dir()
            && entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let is_manifest = |path: &Path| {
        let has_extension = |wanted| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted))
        };
        ["yaml", "yml", "json"].into_iter().any(has_extension) && (path.is_file() || !path.exists())
    };
    let entries = WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(move |entry| !is_hidden(entry));
    Box::new(entries.filter_map(move |entry| match entry {
        Ok(entry) => is_manifest(entry.path()).then(|| Ok(entry.into_path())),
        Err(error) => Some(Err(anyhow!(
            "cannot read {}: {}",
            error.path().map(printable).unwrap_or_default(),
            std::io::Error::from(error).kind()
        ))),
    }))
}
