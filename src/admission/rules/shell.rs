//! What k3k pastes into its start script. No message here shows a value: it may be a password.

use std::collections::HashMap;

use super::{Subject, credentials};
use crate::admission::{Findings, Rule};
use crate::k3s::args::server_variables;
use crate::k3s::script::{self, Hazard};
use crate::text::{plain, quoted};

pub fn check(subject: &Subject<'_>, found: &mut Findings) {
    let class = &subject.spec.runtime_class_name;
    if let Err(hazard) = script::unquote(class, |_| false) {
        let problem = format!("{} {hazard}", quoted(class));
        found
            .add(
                Rule::ArgsShell,
                "spec.runtimeClassName",
                problem,
                "write the name of a RuntimeClass",
            )
            .about(class);
    }
    let items = &subject.spec.server_args;
    for (index, hazard) in &subject.server_args.hazards {
        let item = items.get(*index).map_or("", String::as_str);
        let problem = format!("{} {hazard}", credentials::without_value(item));
        found
            .add(Rule::ArgsShell, format!("spec.serverArgs[{index}]"), problem, fix(*hazard))
            .about(item);
    }
    if items.iter().any(|item| item.contains('$')) {
        variables(subject, found);
    }
}

fn fix(hazard: Hazard) -> &'static str {
    match hazard {
        Hazard::Backtick | Hazard::Subshell => {
            "write the value itself, or $(NAME) for POD_IP, POD_NAME or a name in serverEnvs"
        }
        Hazard::LineBreak => "give each argument an item of its own, on one line",
        Hazard::Unbalanced => "remove it",
        Hazard::QuotedOperator(' ' | '\t') => {
            "no value can hold a space here, so write it without one"
        }
        Hazard::QuotedOperator(_) => "remove the quotes",
    }
}

fn variables(subject: &Subject<'_>, found: &mut Findings) {
    let variables = server_variables(subject.spec);
    let hazards: HashMap<&str, Hazard> = variables
        .iter()
        .filter_map(|(name, value)| {
            Some((*name, script::unquote(value, |name| variables.contains_key(name)).err()?))
        })
        .collect();
    let secrets = credentials::items_with_secrets(&subject.server_args);

    for (index, item) in subject.spec.server_args.iter().enumerate() {
        let field = format_args!("spec.serverArgs[{index}]");
        if let Some((name, hazard)) =
            script::pasted_variables(item).find_map(|name| hazards.get_key_value(name))
        {
            let name = plain(name);
            let fix = format!("write ${name}, which the shell expands as plain text");
            found.add(Rule::ArgsShell, field, format!("the value of $({name}) {hazard}"), fix);
        }
        if let Some(name) = script::shell_variables(item).find(|name| !variables.contains_key(name))
        {
            // After a `$` in a password comes more of the password.
            let name = if secrets.contains(&index) { "..." } else { name };
            let problem = format!(
                "k3k's start script would replace ${}, which is not in serverEnvs",
                plain(name)
            );
            found
                .add(
                    Rule::ArgsSuspicious,
                    field,
                    problem,
                    "add it there, or write \\$ for a dollar sign",
                )
                .about(item);
        }
    }
}
