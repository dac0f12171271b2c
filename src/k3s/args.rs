//! `serverArgs` and `agentArgs`, read as K3s's flag parser reads them.

use super::flags::{self, Command, Takes};
use super::script::{Hazard, Variables};
use crate::k3k::spec::Spec;

/// A parsed command line.
#[derive(Debug, Default)]
pub struct Args {
    pub flags: Vec<Flag>,
    /// The first word that is no flag. K3s ignores it and everything after it.
    pub stray: Option<Word>,
    /// The items that k3k's start script cannot take, by index.
    pub hazards: Vec<(usize, Hazard)>,
}

#[derive(Debug)]
pub struct Word {
    /// Which item of the list holds it.
    pub index: usize,
    pub text: String,
}

#[derive(Debug)]
pub struct Flag {
    pub index: usize,
    /// As typed, without dashes.
    pub typed_name: String,
    pub value: Option<Word>,
    /// It follows the stray word.
    pub is_ignored: bool,
}

impl Flag {
    pub fn name(&self) -> &str {
        flags::long_name(&self.typed_name)
    }

    pub fn text(&self) -> Option<&str> {
        self.value.as_ref().map(|value| value.text.as_str())
    }

    /// The value, unless a variable supplies part of it.
    pub fn literal(&self) -> Option<&str> {
        self.text().filter(|text| !text.contains('$'))
    }

    /// The key and value that a flag such as `--kube-apiserver-arg` hands to its component.
    pub fn component_setting(&self) -> Option<(&str, &str)> {
        self.text()?.trim_start_matches('-').split_once('=')
    }
}

impl Args {
    pub fn of_server(spec: &Spec) -> Self {
        if spec.server_args.is_empty() {
            return Self::default();
        }
        let mut variables = Variables::of_server(&spec.server_envs);
        let (mut words, mut hazards) = (Vec::new(), Vec::new());
        for (index, item) in spec.server_args.iter().enumerate() {
            let text = variables.unquote(item).unwrap_or_else(|hazard| {
                hazards.push((index, hazard));
                // Still read, so that its neighbours parse and its secrets are found.
                item.replace('"', "")
            });
            words.extend(
                text.split_ascii_whitespace().map(|word| Word { index, text: word.into() }),
            );
        }
        Self::parse(Command::Server, words, hazards)
    }

    /// An agent gets each item as one argument, with no shell.
    pub fn of_agent(spec: &Spec) -> Self {
        let words =
            spec.agent_args.iter().cloned().enumerate().map(|(index, text)| Word { index, text });
        Self::parse(Command::Agent, words.collect(), Vec::new())
    }

    fn parse(command: Command, words: Vec<Word>, hazards: Vec<(usize, Hazard)>) -> Self {
        let mut args = Self { hazards, ..Self::default() };
        let mut words = words.into_iter().peekable();
        while let Some(word) = words.next() {
            let body = word.text.strip_prefix("--").or(word.text.strip_prefix('-'));
            let Some(body) = body.filter(|body| !body.is_empty()) else {
                // A variable on its own may well hold flags.
                if args.stray.is_none()
                    && !word.text.starts_with('$')
                    && !args.is_hazard(word.index)
                {
                    args.stray = Some(word);
                }
                continue;
            };
            let (name, value) = match body.split_once('=') {
                Some((name, value)) => (name, Some(Word { index: word.index, text: value.into() })),
                None => match command.flags().get(flags::long_name(body)) {
                    Some(Takes::Nothing) => (body, None),
                    Some(_) => (body, words.next()),
                    None => (body, words.next_if(|next| !next.text.starts_with('-'))),
                },
            };
            let is_ignored = args.stray.is_some();
            args.flags.push(Flag { index: word.index, typed_name: name.into(), value, is_ignored });
        }
        args
    }

    pub fn is_hazard(&self, index: usize) -> bool {
        self.hazards.binary_search_by_key(&index, |(at, _)| *at).is_ok()
    }

    /// The flags that K3s acts on.
    pub fn effective(&self) -> impl Iterator<Item = &Flag> {
        self.flags.iter().filter(|flag| !flag.is_ignored)
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Flag> {
        self.effective().filter(move |flag| flag.name() == name)
    }

    /// The last value that `flag` hands to its component under `key`.
    pub fn component_setting(&self, flag: &str, key: &str) -> Option<&str> {
        let settings = self
            .effective()
            .filter(|given| given.name() == flag)
            .filter_map(Flag::component_setting);
        settings.filter(|(given, _)| *given == key).last().map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k3k::Cluster;

    fn server(items: &str) -> Args {
        Args::of_server(&Cluster::with_spec(&format!("{{serverArgs: {items}}}")).spec)
    }

    #[test]
    fn reads_every_form_of_a_flag() {
        let args =
            server(r#"[--debug, -o, /tmp/k, "--tls-san a", '-disable="traefik"', --new, value]"#);
        let read: Vec<_> =
            args.flags.iter().map(|flag| (flag.index, flag.name(), flag.text())).collect();
        let expected = [
            (0, "debug", None),
            (1, "write-kubeconfig", Some("/tmp/k")),
            (3, "tls-san", Some("a")),
            (4, "disable", Some("traefik")),
            (5, "new", Some("value")),
        ];
        assert_eq!(read, expected);
        assert!(args.stray.is_none());
    }

    #[test]
    fn a_switch_takes_no_separate_value() {
        let args = server("[--disable-agent, 'false', --debug]");
        assert_eq!(args.effective().map(Flag::name).collect::<Vec<_>>(), ["disable-agent"]);
        assert_eq!(args.stray.unwrap().index, 1);
    }

    #[test]
    fn the_last_component_setting_wins() {
        let args = server("[--kube-controller-arg=--a=1, --kube-controller-manager-arg, a=2]");
        assert_eq!(args.component_setting("kube-controller-manager-arg", "a"), Some("2"));
    }
}
