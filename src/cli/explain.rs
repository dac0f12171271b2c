//! `k3k-gate explain`: the list of rules, or the story of one. `docs/rules.md` comes from here too.

use std::process::ExitCode;

use crate::admission::{Needs, Rule};

#[derive(clap::Args)]
pub struct Args {
    /// A rule's id; without one, all are listed
    rule: Option<String>,
    /// Print every rule as the Markdown of docs/rules.md
    #[arg(long, hide = true, conflicts_with = "rule")]
    markdown: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    super::print(&match args.rule {
        Some(id) => story(Rule::from_id(&id).map_err(anyhow::Error::msg)?),
        None if args.markdown => markdown(),
        None => Rule::ALL.iter().copied().map(list_entry).collect(),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn list_entry(rule: Rule) -> String {
    let info = rule.info();
    let first_sentence =
        info.fires_when.split_inclusive(". ").next().unwrap_or_default().trim_end();
    format!("{:<20} {:<5} {first_sentence}\n", info.id, info.severity.as_str())
}

fn story(rule: Rule) -> String {
    let info = rule.info();
    let example: String = example(rule).lines().map(|line| format!("    {line}\n")).collect();
    format!(
        "{} ({}; runs {})\n\n{}\n\nWhy: {}\n\nExample:\n{example}\nFix: {}\n",
        info.id,
        info.severity.as_str(),
        runs(info.needs),
        info.fires_when,
        info.why,
        info.fix,
    )
}

fn example(rule: Rule) -> String {
    match rule.info().example.split_once("---\n") {
        Some((old, new)) => format!("# Stored:\n{old}---\n# Applied:\n{new}"),
        None => rule.info().example.into(),
    }
}

fn runs(needs: Needs) -> &'static str {
    match needs {
        Needs::Nothing => "everywhere",
        Needs::HostInPart => "everywhere, finds more with a host",
        Needs::Host => "with a host",
        Needs::Update => "on updates",
        Needs::Offline => "in check only",
        Needs::OwnKind => "on k3k-gate's own kinds",
        Needs::Guard => "on k3k-gate's own kinds, whatever the settings",
    }
}

fn markdown() -> String {
    let mut page = String::from(
        "# Rules\n\n\
         <!-- Generated from src/admission/catalog.rs by `make docs`. -->\n\n\
         `k3k-gate explain RULE` prints the same text, and `rules` in the [settings](settings.md) changes any\n\
         severity. \"Effective\" means after k3k's own defaults. A rule that runs in `check` only covers a\n\
         case that the API server answers before the webhook is called.\n\n\
         | Rule | Severity | Runs |\n|---|---|---|\n",
    );
    for info in Rule::ALL.iter().map(|rule| rule.info()) {
        page += &format!(
            "| [{0}](#{0}) | {1} | {2} |\n",
            info.id,
            info.severity.as_str(),
            runs(info.needs)
        );
    }
    for rule in Rule::ALL {
        let info = rule.info();
        let example = example(*rule);
        page += &format!(
            "\n## {}\n\n{}\n\n{}\n\n```yaml\n{example}\n```\n\nFix: {}\n",
            info.id, info.fires_when, info.why, info.fix
        );
    }
    page
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_rules_page_is_current() {
        let page =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rules.md")).unwrap();
        assert!(page == super::markdown(), "docs/rules.md is stale; run `make docs`");
    }
}
