//! The installer command that joins a worker, and the same as cloud-init user-data.

use super::K3sVersion;
use crate::text::is_invisible;

/// It has no `Debug`, because it holds the token.
#[derive(Clone, Copy)]
pub struct Join<'a> {
    pub url: &'a str,
    /// `None` leaves it to the shell variable `K3S_TOKEN`.
    pub token: Option<&'a str>,
    /// `None` installs K3s's current stable release.
    pub version: Option<K3sVersion>,
    /// Arguments of `k3s agent`, each one word.
    pub agent_args: &'a [String],
}

/// Names the value, and never shows it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("the {0} holds a control character")]
pub struct Unprintable(&'static str);

impl Join<'_> {
    /// One line for a POSIX shell.
    pub fn command(&self) -> Result<String, Unprintable> {
        let mut words = vec!["curl -sfL https://get.k3s.io |".to_owned()];
        if let Some(version) = self.version {
            words.push(format!("INSTALL_K3S_VERSION={}", quote("version", &version.release())?));
        }
        words.push(format!("K3S_URL={}", quote("URL", self.url)?));
        words.push(match self.token {
            Some(token) => format!("K3S_TOKEN={}", quote("token", token)?),
            None => r#"K3S_TOKEN="$K3S_TOKEN""#.into(),
        });
        words.push(if self.agent_args.is_empty() { "sh -" } else { "sh -s - agent" }.into());
        for argument in self.agent_args {
            words.push(quote("agent argument", argument)?);
        }
        Ok(words.join(" "))
    }
}

/// User-data that runs `command` at a machine's first boot.
pub fn cloud_init(command: &str) -> String {
    // A JSON string is a YAML string.
    format!("#cloud-config\nruncmd:\n- [sh, -c, {}]\n", serde_json::Value::from(command))
}

/// Quoting protects a script, but a terminal acts on control characters in whatever is pasted.
fn quote(what: &'static str, value: &str) -> Result<String, Unprintable> {
    let quoted = shlex::try_quote(value).ok().filter(|_| !value.contains(is_invisible));
    quoted.map(Into::into).ok_or(Unprintable(what))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use serde_json::{Value, json};

    use super::*;

    const PLAIN: Join<'static> =
        Join { url: "https://192.0.2.1:30443", token: None, version: None, agent_args: &[] };

    /// What an installer would see, with a `curl` that fetches nothing.
    fn seen_by_installer(command: &str) -> Vec<String> {
        let installer = r#"printf "%s\n" "$INSTALL_K3S_VERSION" "$K3S_URL" "$K3S_TOKEN" "$@""#;
        let script = format!("curl() {{ printf %s '{installer}'; }}; {command}");
        let output = Command::new("sh").args(["-c", &script]).env("K3S_TOKEN", "mine").output();
        String::from_utf8(output.unwrap().stdout).unwrap().lines().map(Into::into).collect()
    }

    #[test]
    fn reads_as_in_the_k3s_docs() {
        let version = K3sVersion::from_image_tag("v1.33.1-k3s1");
        assert_eq!(
            Join { token: Some("K10ab::c.d"), version, ..PLAIN }.command().unwrap(),
            "curl -sfL https://get.k3s.io | INSTALL_K3S_VERSION=v1.33.1+k3s1 \
             K3S_URL=https://192.0.2.1:30443 K3S_TOKEN=K10ab::c.d sh -"
        );
    }

    #[test]
    fn every_value_reaches_the_installer_as_text() {
        let (url, text) = ("https://[2001:db8::1]:6443", r#"a b'c"$(echo d)`echo e`;\ *~é"#);
        let join = Join { url, token: Some(text), version: None, agent_args: &[text.into()] };
        assert_eq!(seen_by_installer(&join.command().unwrap()), ["", url, text, "agent", text]);
    }

    #[test]
    fn takes_a_missing_token_from_the_shell() {
        assert_eq!(seen_by_installer(&PLAIN.command().unwrap()), ["", PLAIN.url, "mine"]);
    }

    #[test]
    fn refuses_a_control_character() {
        assert_eq!(Join { token: Some("a\n"), ..PLAIN }.command(), Err(Unprintable("token")));
    }

    #[test]
    fn user_data_holds_the_command_unchanged() {
        let command = r#"a: "b" # \c 'd'"#;
        let parsed: Value = serde_saphyr::from_str(&cloud_init(command)).unwrap();
        assert_eq!(parsed, json!({"runcmd": [["sh", "-c", command]]}));
    }
}
