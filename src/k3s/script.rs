//! What k3k's start script makes of `serverArgs`.
//!
//! k3k joins them with spaces and pastes them, unescaped, into `EXTRA_ARGS="..."`. Kubernetes then
//! expands `$(NAME)` in the script, and the shell splits `$EXTRA_ARGS` at white space. So a quote
//! that the user opens really closes the script's own.

use std::collections::HashMap;

use crate::k3k::spec::EnvVar;

/// Why an argument cannot be pasted into the script.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Hazard {
    #[error("has a backtick, and k3k's start script would run what follows as a command")]
    Backtick,
    #[error(
        "has a $( that names no variable of the pod, and k3k's start script would run it as a command"
    )]
    Subshell,
    #[error("has a line break, after which some versions of k3k run the rest as a command")]
    LineBreak,
    #[error("has an unbalanced quote or a final backslash, which breaks k3k's start script")]
    Unbalanced,
    #[error("has {0:?} inside double quotes, and k3k's start script would lose every argument")]
    QuotedOperator(char),
    #[error("has a ${{ that is not a plain variable, which breaks k3k's start script")]
    Expansion,
    #[error("makes k3k's start script too long to run")]
    TooLong,
}

/// The text that K3s gets for one item of `serverArgs`, with its variables left as they are.
pub fn unquote(item: &str, is_defined: impl Fn(&str) -> bool) -> Result<String, Hazard> {
    if !item.bytes().any(|c| b"`$\"\\\n\r\0".contains(&c)) {
        return Ok(item.to_owned());
    }
    find_commands(item, is_defined)?;
    let mut text = String::with_capacity(item.len());
    let mut open_quote = Some('"');
    let mut in_reference = false;
    let mut chars = item.chars();
    while let Some(c) = chars.next() {
        match (open_quote, c) {
            (Some(quote), _) if c == quote => open_quote = None,
            (None, '"' | '\'') => open_quote = Some(c),
            (Some('"') | None, '\\') => {
                let escaped = chars.next().ok_or(Hazard::Unbalanced)?;
                if open_quote.is_some() && !matches!(escaped, '"' | '$' | '\\') {
                    text.push('\\');
                }
                text.push(escaped);
            }
            // Kubernetes has replaced `$(NAME)` before the shell could see its brackets.
            (None, '(') if text.ends_with('$') => {
                in_reference = true;
                text.push(c);
            }
            (None, ')') if std::mem::take(&mut in_reference) => text.push(c),
            (None, ' ' | '\t' | '&' | ';' | '|' | '<' | '>' | '(' | ')') => {
                let is_closed_later = chars.as_str().contains('"');
                return Err(if is_closed_later {
                    Hazard::QuotedOperator(c)
                } else {
                    Hazard::Unbalanced
                });
            }
            _ => text.push(c),
        }
    }
    if open_quote == Some('"') { Ok(text) } else { Err(Hazard::Unbalanced) }
}

fn find_commands(item: &str, is_defined: impl Fn(&str) -> bool) -> Result<(), Hazard> {
    // Kubernetes turns `$$(` into `$(`, and leaves the shell to run it.
    let runs_subshell = item.contains("$$(")
        || item
            .split("$(")
            .skip(1)
            .any(|rest| !rest.split_once(')').is_some_and(|(name, _)| is_defined(name)));
    if item.contains('`') {
        Err(Hazard::Backtick)
    } else if runs_subshell {
        Err(Hazard::Subshell)
    } else if item.contains(['\n', '\r', '\0']) {
        Err(Hazard::LineBreak)
    } else if !item.split("${").skip(1).all(is_plain_expansion) {
        Err(Hazard::Expansion)
    } else {
        Ok(())
    }
}

/// Quotes mean something else inside `${...}`, so only forms such as `${POD_NAME##*-}` pass.
fn is_plain_expansion(after_brace: &str) -> bool {
    after_brace.split_once('}').is_some_and(|(body, _)| {
        body.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && body.chars().all(|c| c.is_ascii_alphanumeric() || "_#%*:=+-./".contains(c))
    })
}

/// The variables of a server pod, as Kubernetes pastes them into the script for `$(NAME)`.
pub struct Variables<'a> {
    /// Empty where the spec does not hold the value.
    values: HashMap<&'a str, Result<String, Hazard>>,
    /// How many more bytes may be pasted. A few variables that refer to each other can make gigabytes.
    room: usize,
}

impl<'a> Variables<'a> {
    pub fn of_server(given: &'a [EnvVar]) -> Self {
        let own = ["POD_IP", "POD_NAME"].map(|name| (name, Ok(String::new())));
        let mut variables = Self { values: own.into(), room: 1 << 20 };
        for variable in given {
            let value = variables.paste(&variable.value);
            variables.values.insert(&variable.name, value);
        }
        variables
    }

    pub fn contains(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    /// Like [`unquote`], and it also fails if a value that is pasted into `item` would.
    pub fn unquote(&mut self, item: &str) -> Result<String, Hazard> {
        let text = unquote(item, |name| self.contains(name))?;
        if item.contains("$(") {
            let pasted = self.paste(item)?;
            unquote(&pasted, |name| {
                self.values.get(name).is_some_and(|value| value.as_deref() == Ok(""))
            })?;
        }
        Ok(text)
    }

    fn paste(&mut self, text: &str) -> Result<String, Hazard> {
        let mut pieces = text.split("$(");
        let mut pasted = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let known =
                piece.split_once(')').and_then(|(name, rest)| Some((self.values.get(name)?, rest)));
            match known {
                Some((Err(hazard), _)) => return Err(*hazard),
                Some((Ok(value), rest)) if !value.is_empty() => {
                    self.room = self.room.checked_sub(value.len()).ok_or(Hazard::TooLong)?;
                    pasted.extend([value, rest]);
                }
                _ => pasted.extend(["$(", piece]),
            }
        }
        Ok(pasted)
    }
}

/// The names in `$NAME` and `${NAME}`, which the shell expands.
pub fn shell_variables(item: &str) -> impl Iterator<Item = &str> {
    let pieces = item.split('$');
    let unescaped =
        pieces.clone().zip(pieces.skip(1)).filter(|(before, _)| !before.ends_with('\\'));
    unescaped
        .filter_map(|(_, rest)| {
            let rest = rest.strip_prefix('{').unwrap_or(rest);
            rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
        })
        .filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    fn unquoted(item: &str) -> Result<String, Hazard> {
        unquote(item, |name| name == "DSN")
    }

    #[test]
    fn names_each_hazard() {
        for (item, hazard) in [
            ("--a=`id`", Hazard::Backtick),
            ("--a=$(id)", Hazard::Subshell),
            ("--a=$(DSN", Hazard::Subshell),
            ("--a=$$(DSN)", Hazard::Subshell),
            ("--a=x\n--b", Hazard::LineBreak),
            ("--a=${{ values.a }}", Hazard::Expansion),
            ("--a=${DSN#'\"'}\";id;#'\"", Hazard::Expansion),
            ("--a=\"x", Hazard::Unbalanced),
            ("--a=x\\", Hazard::Unbalanced),
            ("--a=\"it's\"", Hazard::Unbalanced),
            ("--a=\"x y\"", Hazard::QuotedOperator(' ')),
            ("--a=\"x&y\"", Hazard::QuotedOperator('&')),
        ] {
            assert_eq!(unquoted(item), Err(hazard), "{item}");
        }
    }

    #[test]
    fn leaves_the_pods_variables_in_place() {
        assert_eq!(unquoted("--a=\"$(DSN)\"").as_deref(), Ok("--a=$(DSN)"));
        assert_eq!(shell_variables(r"$A/${B_2}/$(C)/\$D/$").collect::<Vec<_>>(), ["A", "B_2"]);
    }

    proptest! {
        #![proptest_config(crate::seeded(400))]

        #[test]
        fn a_real_shell_agrees_with_what_is_accepted(item in r#"[a="'\\ &;()?]{0,7}"#) {
            if let Ok(expected) = unquoted(&item) {
                let script = format!("EXTRA_ARGS=\"{item}\"\nprintf %s \"$EXTRA_ARGS\"");
                let shell = Command::new("sh").args(["-c", &script]).output().unwrap();
                prop_assert_eq!(String::from_utf8_lossy(&shell.stdout), expected);
            }
        }
    }
}
