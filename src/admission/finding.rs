//! One thing that is wrong, where, and how to put it right.

use std::collections::{BTreeMap, HashSet};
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
    is_settled: bool,
    /// How many faults it stands for: one, unless it sums up those beyond a rule's limit.
    pub count: usize,
}

impl Finding {
    fn new(rule: Rule, field: String, problem: String, fix: String) -> Self {
        let severity = rule.info().severity;
        Self {
            rule,
            severity,
            field,
            problem,
            fix,
            about: None,
            is_excused: false,
            is_settled: false,
            count: 1,
        }
    }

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
    fn identity(&self) -> u64 {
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

/// How many findings of one rule are spelled out. A megabyte of commas is a million wrong SANs.
const MAX_PER_RULE: usize = 1000;

/// What the rules have found, before the operator's settings have their say.
#[derive(Debug, Default)]
pub struct Findings {
    spelled_out: Vec<Finding>,
    per_rule: BTreeMap<Rule, usize>,
    /// Those beyond the limit, by rule, severity and identity, each with its count.
    overflow: BTreeMap<(Rule, Severity, u64), usize>,
}

impl Findings {
    pub fn add(
        &mut self,
        rule: Rule,
        field: impl Display,
        problem: impl Display,
        fix: impl Display,
    ) -> &mut Finding {
        self.settle_last();
        self.spelled_out.push_mut(Finding::new(
            rule,
            field.to_string(),
            problem.to_string(),
            fix.to_string(),
        ))
    }

    /// The last finding is counted only now, because its rule may still have been amending it.
    fn settle_last(&mut self) {
        let Some(last) = self.spelled_out.last_mut().filter(|last| !last.is_settled) else {
            return;
        };
        last.is_settled = true;
        let count = self.per_rule.entry(last.rule).or_default();
        *count += 1;
        if *count > MAX_PER_RULE {
            *self.overflow.entry((last.rule, last.severity, last.identity())).or_default() += 1;
            self.spelled_out.pop();
        }
    }

    pub(super) fn identities(&self) -> HashSet<u64> {
        let overflow = self.overflow.keys().map(|(.., identity)| *identity);
        self.spelled_out.iter().map(Finding::identity).chain(overflow).collect()
    }

    /// Marks the faults that the stored object has too, and sums up the overflow.
    pub(super) fn excuse(&mut self, stored: &HashSet<u64>) {
        self.settle_last();
        for finding in self.spelled_out.iter_mut().filter(|_| !stored.is_empty()) {
            finding.is_excused = stored.contains(&finding.identity());
        }
        let mut sums = BTreeMap::<_, usize>::new();
        for ((rule, severity, identity), count) in std::mem::take(&mut self.overflow) {
            *sums.entry((rule, severity, stored.contains(&identity))).or_default() += count;
        }
        for ((rule, severity, is_excused), count) in sums {
            let problem = format!("{count} more values break this rule");
            let sum =
                Finding::new(rule, "spec".into(), problem, "mend the others to see them".into());
            self.spelled_out.push(Finding { severity, is_excused, count, is_settled: true, ..sum });
        }
    }

    /// Applies `rules` from the settings. Denials come first.
    pub fn graded(mut self, settings: &Settings) -> Vec<Finding> {
        self.excuse(&HashSet::new());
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
        let mut findings: Vec<_> = self.spelled_out.into_iter().filter_map(grade).collect();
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
}

impl std::ops::Deref for Findings {
    type Target = [Finding];

    fn deref(&self) -> &[Finding] {
        &self.spelled_out
    }
}
