//! Tokens and passwords in the clear, and keeping them out of every message.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fmt::Display;

use serde_json::Value;

use super::Subject;
use crate::admission::{Findings, Rule};
use crate::k3k::spec::{EnvVar, Spec};
use crate::k3s::args::Args;
use crate::k3s::flags;
use crate::k3s::script::shell_variables;
use crate::text::{plain, quoted};

pub fn check(subject: &Subject<'_>, found: &mut Findings) {
    for (field, name) in in_the_clear(subject.spec, &subject.server_args, &subject.agent_args) {
        let problem = format!(
            "{} holds a secret that everyone who can read this Cluster can read",
            plain(name)
        );
        found.add(
            Rule::ArgsSecret,
            field,
            problem,
            "keep it in a Secret, and refer to that from an environment variable",
        );
    }
}

/// The fields of a manifest whose text must not be shown, whatever the settings say about the rule.
pub fn secret_fields(object: &Value) -> Vec<String> {
    // A number among the arguments must not keep the others from being read.
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let items = |list: &str| match object.get("spec").and_then(|spec| spec.get(list)) {
        Some(Value::Array(items)) => items.as_slice(),
        other => other.map(std::slice::from_ref).unwrap_or_default(),
    };
    let variables = |list| {
        let field = |variable: &Value, key| variable.get(key).map(text).unwrap_or_default();
        items(list)
            .iter()
            .map(|variable| EnvVar {
                name: field(variable, "name"),
                value: field(variable, "value"),
            })
            .collect()
    };
    let spec = Spec {
        server_args: items("serverArgs").iter().map(text).collect(),
        agent_args: items("agentArgs").iter().map(text).collect(),
        server_envs: variables("serverEnvs"),
        agent_envs: variables("agentEnvs"),
        ..Spec::default()
    };
    let (server, agent) = (Args::of_server(&spec), Args::of_agent(&spec));
    in_the_clear(&spec, &server, &agent).into_iter().map(|(field, _)| field).collect()
}

/// Each field that holds a secret, with the name of its flag or variable.
fn in_the_clear<'a>(spec: &'a Spec, server: &'a Args, agent: &'a Args) -> Vec<(String, &'a str)> {
    let mut fields = Vec::new();
    for (role, args, variables) in
        [("server", server, &spec.server_envs), ("agent", agent, &spec.agent_envs)]
    {
        fields.extend(
            secret_values(args, variables)
                .map(|(index, flag)| (format!("spec.{role}Args[{index}]"), flag)),
        );
        for (index, variable) in variables.iter().enumerate() {
            let secret = flags::from_variable(&variable.name)
                .and_then(|flag| secret_in(flag, &variable.value));
            if secret.is_some_and(|secret| !secret.starts_with("$(")) {
                fields.push((format!("spec.{role}Envs[{index}].value"), variable.name.as_str()));
            }
        }
    }
    fields
}

pub fn items_with_secrets(subject: &Subject<'_>) -> BTreeSet<usize> {
    secret_values(&subject.server_args, &subject.spec.server_envs).map(|(index, _)| index).collect()
}

fn secret_values<'a>(
    args: &'a Args,
    variables: &'a [EnvVar],
) -> impl Iterator<Item = (usize, &'a str)> {
    let names = LazyCell::new(|| {
        variables.iter().map(|variable| variable.name.as_str()).collect::<BTreeSet<_>>()
    });
    args.flags.iter().filter_map(move |flag| {
        let (name, index, value) = match flag.name().split_once(char::is_whitespace) {
            Some((name, value)) => (flags::long_name(name), flag.index, value),
            None => (flag.name(), flag.value.as_ref()?.index, flag.text()?),
        };
        let secret = secret_in(name, value)?;
        let is_reference = secret.starts_with("$(")
            || (secret.starts_with('$')
                && shell_variables(secret).next().is_some_and(|name| names.contains(name)));
        (!is_reference).then_some((index, name))
    })
}

/// The secret part of a flag's value, and whatever follows it.
fn secret_in<'a>(flag: &str, value: &'a str) -> Option<&'a str> {
    let secret = match flag {
        "token"
        | "agent-token"
        | "cluster-secret"
        | "etcd-s3-secret-key"
        | "etcd-s3-session-token" => Some(value),
        "vpn-auth" => value.split_once("joinKey=").map(|(_, key)| key),
        _ => password_in_url(value).or(value.split_once("password=").map(|(_, password)| password)),
    };
    secret.filter(|secret| !secret.is_empty())
}

fn password_in_url(text: &str) -> Option<&str> {
    let (_, rest) = text.split_once("://")?;
    let (user, password) = rest.split_once('@')?.0.split_once(':')?;
    (!user.contains('/')).then_some(password)
}

/// An argument for a message: its flag, but never its value.
pub fn without_value(item: &str) -> impl Display {
    let name = item.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').next().unwrap_or(item);
    match name.starts_with('-') {
        true if name == item => quoted(name).to_string(),
        true => format!("\"{}=...\"", plain(name)),
        false => "this value".into(),
    }
}
