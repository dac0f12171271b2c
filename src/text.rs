//! Showing other people's text safely, and guessing what they meant.

use std::fmt::{self, Write};

/// How many characters of a user's value a message repeats.
const ECHO_LIMIT: usize = 80;

/// A user's value for a message: quoted, shortened, and with nothing that a terminal acts on.
pub fn quoted(value: &str) -> impl fmt::Display {
    fmt::from_fn(move |f| write!(f, "\"{}\"", plain(value)))
}

/// Like [`quoted`], without the quotes.
pub fn plain(value: &str) -> impl fmt::Display {
    escaped(value, ECHO_LIMIT)
}

/// At most `limit` characters of `value`, with control and invisible characters escaped.
pub fn escaped(value: &str, limit: usize) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let mut chars = value.chars();
        for c in chars.by_ref().take(limit) {
            if is_invisible(c) {
                write!(f, "{}", c.escape_default())?;
            } else {
                f.write_char(c)?;
            }
        }
        if chars.next().is_some() {
            f.write_str("...")?;
        }
        Ok(())
    })
}

/// Whether `c` moves the cursor, reorders text or shows as nothing.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// The candidate closest to `word`, if it is close enough to be what the user meant.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed_edits = (word.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter_map(|candidate| Some((edits_within(word, candidate, allowed_edits)?, candidate)))
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}

/// The edit distance, ignoring letter case, when it is at most `limit`.
pub fn edits_within(a: &str, b: &str, limit: usize) -> Option<usize> {
    // The distance takes quadratic time, and the lengths alone rule out a huge input.
    if a.len().abs_diff(b.len()) > limit {
        return None;
    }
    let edits = strsim::osa_distance(&a.to_ascii_lowercase(), &b.to_ascii_lowercase());
    (edits <= limit).then_some(edits)
}

/// SHA-256 in lower-case hex.
pub fn sha256_hex(bytes: &[u8]) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest
        .as_ref()
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 0xf])
        .filter_map(|nibble| char::from_digit(nibble.into(), 16))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_a_terminal_would_act_on() {
        let shown = quoted("a\n\u{1b}[2J\u{202e}é").to_string();
        assert_eq!(shown, r#""a\n\u{1b}[2J\u{202e}é""#);
    }

    #[test]
    fn shortens_on_a_character_boundary() {
        assert_eq!(escaped("ééé", 2).to_string(), "éé...");
        assert_eq!(escaped("éé", 2).to_string(), "éé");
    }

    #[test]
    fn suggests_only_close_words() {
        let modes = ["shared", "virtual", "hcp"];
        assert_eq!(nearest("vritual", modes), Some("virtual"));
        assert_eq!(nearest("HCP", modes), Some("hcp"));
        assert_eq!(nearest("dedicated", modes), None);
    }
}
