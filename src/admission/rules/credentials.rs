//! Tokens and passwords in the clear, and keeping them out of every message.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::Subject;
use crate::admission::{Findings, Rule};
use crate::k3k::spec::Spec;
use crate::k3s::args::Args;
use crate::k3s::flags;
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

/// The fields whose text must not be shown, whatever the settings say about the rule.
pub fn secret_fields(spec: &Spec) -> Vec<String> {
    let (server, agent) = (Args::of_server(spec), Args::of_agent(spec));
    in_the_clear(spec, &server, &agent).into_iter().map(|(field, _)| field).collect()
}

/// Each field that holds a secret, with the name of its flag or variable.
fn in_the_clear<'a>(spec: &'a Spec, server: &'a Args, agent: &'a Args) -> Vec<(String, &'a str)> {
    let mut fields = Vec::new();
    for (list, args) in [("serverArgs", server), ("agentArgs", agent)] {
        fields.extend(
            secret_values(args).map(|(index, flag)| (format!("spec.{list}[{index}]"), flag)),
        );
    }
    for (index, variable) in spec.server_envs.iter().enumerate() {
        if flags::from_variable(&variable.name).is_some_and(|flag| is_secret(flag, &variable.value))
        {
            fields.push((format!("spec.serverEnvs[{index}].value"), variable.name.as_str()));
        }
    }
    fields
}

pub fn items_with_secrets(args: &Args) -> BTreeSet<usize> {
    secret_values(args).map(|(index, _)| index).collect()
}

fn secret_values(args: &Args) -> impl Iterator<Item = (usize, &str)> {
    args.flags.iter().filter_map(|flag| {
        let value = flag.value.as_ref()?;
        is_secret(flag.name(), &value.text).then(|| (value.index, flag.name()))
    })
}

fn is_secret(flag: &str, value: &str) -> bool {
    let secret = match flag {
        "token"
        | "agent-token"
        | "cluster-secret"
        | "etcd-s3-secret-key"
        | "etcd-s3-session-token" => Some(value),
        "vpn-auth" => value.split_once("joinKey=").map(|(_, key)| key),
        _ => password_in_url(value).or(value.split_once("password=").map(|(_, password)| password)),
    };
    secret.is_some_and(|secret| !secret.is_empty() && !secret.starts_with('$'))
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
