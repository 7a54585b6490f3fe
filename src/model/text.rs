//! Making text from jobs and tasks safe to pass on.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::redaction::REDACTED;
pub use super::redaction::{redact, redact_log};

/// At most `limit` characters, the last of them an ellipsis if any were cut.
pub fn truncate(text: &str, limit: usize) -> Cow<'_, str> {
    if text.chars().nth(limit).is_none() {
        return text.into();
    }
    let kept = text.chars().take(limit.saturating_sub(1));
    kept.chain(['…']).collect::<String>().into()
}

/// Spells out the characters with which text could move a terminal's cursor, start a line of its
/// own or reverse what follows it.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if is_unsafe(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

pub fn url_segment(text: &str) -> impl std::fmt::Display {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED)
}

/// The innermost error's message. reqwest's outer ones print the URL, which can be a secret.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    causes.last().map_or_else(|| redact(&without_urls(&error.to_string())), ToString::to_string)
}

/// Redaction keeps a URL's host and path, but a receiver's are secret too.
fn without_urls(message: &str) -> String {
    let shown = |word| if may_be_url(word) { REDACTED } else { word };
    message.split_whitespace().map(shown).collect::<Vec<_>>().join(" ")
}

/// Whether a word could be a URL or a part of one, with or without a scheme.
pub fn may_be_url(word: &str) -> bool {
    word.contains(['/', '@', '?', '=', '%', '"'])
}

/// `1 restart`, `2 restarts`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match (count.try_into().unwrap_or_default(), noun.strip_suffix("ry")) {
        (1, _) => format!("1 {noun}"),
        (count, Some(stem)) => format!("{count} {stem}ries"),
        (count, None) => format!("{count} {noun}s"),
    }
}

/// `a, b, c and 2 more`.
pub fn listed<T: AsRef<str>>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<T> = items.by_ref().take(limit).collect();
    let shown = shown.iter().map(T::as_ref).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_with_no_cause_loses_its_whole_url() {
        for url in ["(https://alerts.example/hunter2)", "alerts.example/hunter2"] {
            let error: Box<dyn std::error::Error> = format!("bad scheme for url {url}").into();
            assert_eq!(root_cause(&*error), "bad scheme for url [redacted]");
        }
    }

    #[test]
    fn truncation_counts_characters() {
        assert_eq!(truncate("ééé", 3), "ééé");
        assert_eq!(truncate("éééé", 3), "éé…");
    }

    #[test]
    fn terminal_controls_are_spelled_out() {
        assert_eq!(printable("a\u{1b}[2J\né\u{202e}"), r"a\u{1b}[2J\né\u{202e}");
    }

    #[test]
    fn long_lists_say_how_many_are_left_out() {
        assert_eq!(listed(["a", "b"], 2), "a, b");
        assert_eq!(listed(["a", "b", "c", "d"], 2), "a, b and 2 more");
    }
}
