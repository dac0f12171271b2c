//! The flags in `serverArgs` and `agentArgs`. Only values that cannot be secret are shown.

use super::{Subject, credentials};
use crate::admission::{Finding, Findings, Rule};
use crate::k3k::{Family, Ranges};
use crate::k3s::args::{Args, Flag, Word};
use crate::k3s::flags::{self, COMPONENTS, Command, REMOVALS, Takes};
use crate::text::{nearest, plain, quoted};

/// Past this many findings no reply shows more, so the search for near names is not worth its time.
const SUGGESTION_LIMIT: usize = 100;

pub fn check(subject: &Subject<'_>, found: &mut Findings) {
    let lists = [
        (Command::Server, "serverArgs", &subject.server_args),
        (Command::Agent, "agentArgs", &subject.agent_args),
    ];
    for (command, list, args) in lists {
        let mut checker = Checker { subject, command, list, found };
        let is_hazard = |flag: &Flag| {
            let last = flag.value.as_ref().map_or(flag.index, |value| value.index);
            args.is_hazard(flag.index) || args.is_hazard(last)
        };
        for flag in args.effective().filter(|flag| !is_hazard(flag)) {
            if checker.is_current(flag) {
                checker.value(flag);
                checker.against_k3k(flag);
            }
        }
        if let Some(word) = &args.stray {
            checker.stray(word, args);
        }
    }
    second_ranges(subject, found);
    variables(subject, found);
}

struct Checker<'a> {
    subject: &'a Subject<'a>,
    command: Command,
    list: &'static str,
    found: &'a mut Findings,
}

impl Checker<'_> {
    fn add(
        &mut self,
        rule: Rule,
        index: usize,
        problem: String,
        fix: impl std::fmt::Display,
    ) -> &mut Finding {
        self.found.add(rule, format!("spec.{}[{index}]", self.list), problem, fix)
    }

    /// Whether today's K3s has the flag. Reports it if not.
    fn is_current(&mut self, flag: &Flag) -> bool {
        let name = flag.name();
        let removal = REMOVALS.iter().find(|gone| {
            gone.flag == name && gone.value.is_none_or(|value| flag.text() == Some(value))
        });
        if let Some(gone) = removal {
            // With no version, k3k follows the host, and every supported host is past these.
            if self.subject.cluster.version().is_none_or(|version| version.series() >= gone.gone_in)
            {
                let what =
                    gone.value.map_or(format!("--{name}"), |value| format!("--{name}={value}"));
                let (major, minor) = gone.gone_in;
                self.add(
                    Rule::ArgsInvalid,
                    flag.index,
                    format!("{what} was removed in K3s v{major}.{minor}"),
                    gone.advice,
                );
            }
        } else if let Some((name, _)) = name.split_once(char::is_whitespace) {
            let name = plain(name);
            let problem = format!(
                "--{name} shares one item with its value, and the agent would take both as the flag's name"
            );
            self.add(Rule::ArgsInvalid, flag.index, problem, format!("write --{name}=value"));
        } else if self.command.flags().contains_key(name) {
            return true;
        } else if !name.contains('$') {
            let candidates = self.command.flags().keys().copied();
            let fix = match (self.found.len() < SUGGESTION_LIMIT)
                .then(|| nearest(name, candidates))
                .flatten()
            {
                Some(near) => format!("did you mean --{near}?"),
                None => "check that your K3s version has it".into(),
            };
            let shown = credentials::without_value(&format!("--{name}")).to_string();
            self.add(
                Rule::ArgsSuspicious,
                flag.index,
                format!("{shown} is not a known flag, and K3s exits on those"),
                fix,
            );
        }
        false
    }

    fn value(&mut self, flag: &Flag) {
        let (name, takes) = (flag.name(), self.command.flags().get(flag.name()));
        if flag.value.is_none() && takes != Some(&Takes::Nothing) {
            self.add(
                Rule::ArgsInvalid,
                flag.index,
                format!("--{name} has no value"),
                format!("write --{name}=value"),
            );
        }
        let Some(value) = flag.literal() else { return };
        let expected = match (takes, flags::choices(name)) {
            (Some(Takes::Nothing), _) if flags::parse_bool(value).is_none() => {
                "true or false".into()
            }
            (Some(Takes::Number), _)
                if !value.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '+') =>
            {
                "a number".into()
            }
            (_, Some(choices)) if !value.is_empty() && !is_choice(name, value, choices) => {
                format!("one of {}", choices.join(", "))
            }
            _ if name == "disable" => return self.components(flag.index, value),
            _ => return,
        };
        self.add(
            Rule::ArgsInvalid,
            flag.index,
            format!("--{name} does not take {}", quoted(value)),
            format!("write {expected}"),
        );
    }

    fn components(&mut self, index: usize, list: &str) {
        for component in
            list.split(',').map(str::trim).filter(|component| !COMPONENTS.contains(component))
        {
            if let Some(near) = nearest(component, COMPONENTS) {
                let problem = format!("--disable silently does nothing for {}", quoted(component));
                self.add(Rule::ArgsSuspicious, index, problem, format!("did you mean {near}?"));
            }
        }
    }

    fn against_k3k(&mut self, flag: &Flag) {
        let (is_server, is_hcp) = (self.command == Command::Server, self.subject.cluster.is_hcp());
        let is_on = flag
            .text()
            .is_none_or(|value| flags::parse_bool(value) != Some(false) && !value.is_empty());
        let (rule, problem, fix) = match flag.typed_name.as_str() {
            short @ ("c" | "t" | "s") => {
                let problem = format!(
                    "-{short} repeats --{} by another name, and K3s exits on that",
                    flag.name()
                );
                (Rule::ArgsConflict, problem, "remove it")
            }
            "server" if is_server && is_on => (
                Rule::ArgsConflict,
                "--server keeps the first server from founding the cluster".into(),
                "remove it; k3k joins the servers",
            ),
            "cluster-reset" if is_on => (
                Rule::ArgsConflict,
                "--cluster-reset makes the server exit each time that it starts".into(),
                "remove it",
            ),
            "config" => (
                Rule::ArgsSuspicious,
                "K3s reads only the first --config, which is k3k's".into(),
                "pass the settings as flags",
            ),
            "egress-selector-mode" if is_hcp => match flag.literal() {
                Some(mode @ ("agent" | "pod" | "disabled")) => {
                    let problem = format!(
                        "with egress mode \"{mode}\", a hosted API server may not reach pods or kubelets"
                    );
                    (Rule::ArgsSuspicious, problem, "remove it to keep \"cluster\"")
                }
                _ => return,
            },
            "kube-apiserver-arg" if is_hcp => match flag.component_setting() {
                Some(("endpoint-reconciler-type", kind))
                    if kind != "none" && !kind.contains('$') =>
                {
                    let problem = format!(
                        "the endpoint reconciler {} would publish a pod IP that workers cannot reach",
                        quoted(kind)
                    );
                    (Rule::ArgsConflict, problem, "remove it")
                }
                _ => return,
            },
            _ => return,
        };
        self.add(rule, flag.index, problem, fix);
    }

    fn stray(&mut self, word: &Word, args: &Args) {
        let name = word.text.split('=').next().unwrap_or_default();
        let previous = args.effective().last().filter(|flag| flag.value.is_none());
        let (shown, fix) = match previous {
            _ if self.command.flags().contains_key(name) && name != "server" => {
                (quoted(name).to_string(), format!("write --{name}"))
            }
            Some(switch) if flags::parse_bool(&word.text).is_some() => (
                quoted(&word.text).to_string(),
                format!("write --{}={}", plain(switch.name()), word.text),
            ),
            _ => ("a word here".into(), "remove it, or the space before it".into()),
        };
        let problem =
            format!("{shown} is not a flag, so K3s ignores it and every argument after it");
        self.add(Rule::ArgsSuspicious, word.index, problem, fix).about(&word.text);
    }
}

fn is_choice(flag: &str, value: &str, choices: &[&str]) -> bool {
    let ignores_case = flag == "etcd-s3-bucket-lookup-type";
    choices
        .iter()
        .any(|choice| *choice == value || (ignores_case && choice.eq_ignore_ascii_case(value)))
}

/// These flags add to the range in k3k's config file; they do not replace it.
fn second_ranges(subject: &Subject<'_>, found: &mut Findings) {
    let kinds = [
        ("cluster-cidr", "clusterCIDR", subject.pod_ranges),
        ("service-cidr", "serviceCIDR", subject.service_ranges),
    ];
    for (name, field, configured) in kinds {
        let mut taken = [Family::V4, Family::V6]
            .map(|family| (family, configured.and_then(|ranges| ranges.of_family(family))));
        for flag in subject.server_args.named(name) {
            let Some(Ok(given)) = flag.literal().map(Ranges::parse) else { continue };
            for (family, first) in &mut taken {
                match (given.of_family(*family), *first) {
                    (Some(second), Some(first)) => {
                        let problem = format!(
                            "--{name} adds {second} to {first}, and two {family} ranges stop the control plane"
                        );
                        let fix = format!("set spec.{field} instead");
                        found
                            .add(
                                Rule::ArgsConflict,
                                format!("spec.serverArgs[{}]", flag.index),
                                problem,
                                fix,
                            )
                            .about(second);
                    }
                    (range, None) => *first = range,
                    (None, Some(_)) => {}
                }
            }
        }
    }
}

fn variables(subject: &Subject<'_>, found: &mut Findings) {
    for (index, variable) in subject.spec.server_envs.iter().enumerate() {
        let problem = match variable.name.as_str() {
            "K3S_CONFIG_FILE" => "K3S_CONFIG_FILE makes K3s discard k3k's whole config",
            "K3S_CLUSTER_RESET" if flags::parse_bool(&variable.value) == Some(true) => {
                "K3S_CLUSTER_RESET makes the server exit each time that it starts"
            }
            _ => continue,
        };
        found.add(
            Rule::ArgsConflict,
            format!("spec.serverEnvs[{index}].name"),
            problem,
            "remove it",
        );
    }
}
