//! One thing that is wrong, where, and how to put it right.

use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Needs, Rule};
use crate::settings::{Enforcement, Level, Settings};

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum Severity {
    Deny,
    Warn,
}

impl Severity {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Warn => "warn",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// A path such as `spec.tlsSANs[0]`. A map's key goes in brackets too.
    pub field: String,
    /// The value, and why it is wrong.
    pub problem: String,
    pub fix: String,
    /// Stands in for `problem` when telling this fault from others.
    about: Option<u64>,
    /// The old object had this fault too, so it may not refuse the update.
    is_excused: bool,
}

impl Finding {
    pub fn is_denial(&self) -> bool {
        self.severity == Severity::Deny
    }

    /// The problem and the fix as one line.
    pub fn message(&self) -> impl Display {
        fmt::from_fn(|f| write!(f, "{}; {}", self.problem, self.fix))
    }

    /// Makes it a warning, for a case that the rule cannot be sure of.
    pub fn warn_if(&mut self, is_unsure: bool) -> &mut Self {
        if is_unsure {
            self.severity = Severity::Warn;
        }
        self
    }

    /// Names the faulty value, where `problem` hides it or may spell it in several ways.
    pub fn about(&mut self, value: impl Hash) -> &mut Self {
        self.about = Some(hash(value));
        self
    }

    /// Equal for the same fault before and after an update, even if it has moved within a list.
    pub(super) fn identity(&self) -> u64 {
        let place: Vec<_> =
            self.field.split(['[', ']']).filter(|part| part.parse::<usize>().is_err()).collect();
        hash((self.rule, self.severity, place, self.about.unwrap_or_else(|| hash(&self.problem))))
    }
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// What the rules have found, before the operator's settings have their say.
#[derive(Debug, Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    pub fn add(
        &mut self,
        rule: Rule,
        field: impl Display,
        problem: impl Display,
        fix: impl Display,
    ) -> &mut Finding {
        self.0.push_mut(Finding {
            rule,
            severity: rule.info().severity,
            field: field.to_string(),
            problem: problem.to_string(),
            fix: fix.to_string(),
            about: None,
            is_excused: false,
        })
    }

    /// Applies `rules` from the settings. Denials come first.
    pub fn graded(self, settings: &Settings) -> Vec<Finding> {
        let grade = |mut finding: Finding| {
            match settings.rules.get(&finding.rule) {
                Some(Level::Off) => return None,
                Some(Level::Warn) => finding.severity = Severity::Warn,
                Some(Level::Deny) => finding.severity = Severity::Deny,
                None => {}
            }
            finding.warn_if(finding.is_excused);
            Some(finding)
        };
        let mut findings: Vec<_> = self.0.into_iter().filter_map(grade).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    /// Applies `rules` and `enforcement` from the settings.
    pub fn enforced(self, settings: &Settings) -> Vec<Finding> {
        let mut findings = self.graded(settings);
        for finding in &mut findings {
            let is_guard = finding.rule.info().needs == Needs::Guard;
            finding.warn_if(settings.enforcement == Enforcement::Warn && !is_guard);
        }
        findings
    }

    pub(super) fn excuse(&mut self, was_stored: impl Fn(&Finding) -> bool) {
        for finding in &mut self.0 {
            finding.is_excused = was_stored(finding);
        }
    }
}

impl std::ops::Deref for Findings {
    type Target = [Finding];

    fn deref(&self) -> &[Finding] {
        &self.0
    }
}

impl IntoIterator for Findings {
    type Item = Finding;
    type IntoIter = std::vec::IntoIter<Finding>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
