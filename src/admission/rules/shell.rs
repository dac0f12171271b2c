//! What k3k pastes into its start script. No message here shows a value: it may be a password.

use super::{Subject, credentials};
use crate::admission::{Findings, Rule};
use crate::k3s::script::{self, Hazard, Variables};
use crate::text::{plain, quoted, sha256_hex};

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
    let variables = &subject.spec.server_envs;
    let all_values = (!subject.server_args.hazards.is_empty()).then(|| {
        sha256_hex(
            variables.iter().map(|variable| variable.value.as_str()).collect::<String>().as_bytes(),
        )
    });
    for (index, hazard) in &subject.server_args.hazards {
        let item = items.get(*index).map_or("", String::as_str);
        let is_from_variable =
            script::unquote(item, |_| true).is_ok() && *hazard != Hazard::Subshell;
        let (pasted, fix) = match is_from_variable {
            true => (
                ", with its variables pasted in,",
                "write $NAME for $(NAME), and the shell expands it as plain text",
            ),
            false => ("", fix(*hazard)),
        };
        let problem = format!("{}{pasted} {hazard}", credentials::without_value(item));
        let values = all_values.as_ref().filter(|_| item.contains("$("));
        found
            .add(Rule::ArgsShell, format!("spec.serverArgs[{index}]"), problem, fix)
            .about((item, values));
    }
    if items.iter().any(|item| item.contains('$')) {
        unknown_variables(subject, found);
    }
}

fn fix(hazard: Hazard) -> &'static str {
    match hazard {
        Hazard::Backtick | Hazard::Subshell => {
            "write the value itself, or $(NAME) for POD_IP, POD_NAME or a name in serverEnvs"
        }
        Hazard::LineBreak => "give each argument an item of its own, on one line",
        Hazard::Unbalanced => "remove it",
        Hazard::Expansion => "write ${NAME}, or fill in the template",
        Hazard::TooLong => "shorten the values in serverEnvs",
        Hazard::QuotedOperator(' ' | '\t') => {
            "no value can hold a space here, so write it without one"
        }
        Hazard::QuotedOperator(_) => "remove the quotes",
    }
}

fn unknown_variables(subject: &Subject<'_>, found: &mut Findings) {
    let variables = Variables::of_server(&subject.spec.server_envs);
    let secrets = credentials::items_with_secrets(subject);
    for (index, item) in subject.spec.server_args.iter().enumerate() {
        if let Some(name) = script::shell_variables(item).find(|name| !variables.contains(name))
            && !subject.server_args.is_hazard(index)
        {
            // After a `$` in a password comes more of the password.
            let name = if secrets.contains(&index) { "..." } else { name };
            let problem = format!(
                "k3k's start script would replace ${}, which is not in serverEnvs",
                plain(name)
            );
            let fix = "add it there, or write \\$ for a dollar sign";
            found
                .add(Rule::ArgsSuspicious, format!("spec.serverArgs[{index}]"), problem, fix)
                .about(item);
        }
    }
}
