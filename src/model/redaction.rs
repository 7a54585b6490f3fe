//! Hides the secrets in a message, and keeps what explains it.
//!
//! Each finder reads the whole message and marks what it would hide, so none can blind another.

use std::borrow::Cow;
use std::ops::Range;

/// Compiled at first use. Its classes are ASCII's, and `.` matches a line's end too.
macro_rules! pattern {
    ($($part:expr),+ $(,)?) => {{
        static PATTERN: std::sync::LazyLock<regex::bytes::Regex> = std::sync::LazyLock::new(|| {
            regex::bytes::Regex::new(&["(?s-u)", $($part),+].concat()).expect("a valid pattern")
        });
        &*PATTERN
    }};
}

mod addresses;
mod keys;
mod logs;
mod quotations;
#[cfg(test)]
mod tests;
mod tokens;

pub use logs::redact_log;

pub(super) const REDACTED: &str = "[redacted]";
const GAP: &str = " … ";
/// In characters. Of a longer message the end gets more room, since the cause comes last.
const LONGEST: usize = 300;
const KEPT_START: usize = 130;
/// How many bytes are read at each end of a huge message.
const READ_START: usize = 6144;
const READ_END: usize = 2048;
/// A pattern for what stands between double quotes.
const QUOTED: &str = r#"(?:[^"\\]|\\.)*"#;

type Spans = Vec<Range<usize>>;

/// The message on one line of at most 300 characters, without what looks secret.
pub fn redact(message: &str) -> String {
    if is_plain(message) {
        return message.into();
    }
    redact_with(message, |_, _| {})
}

fn redact_with(message: &str, find_more: fn(&str, &mut Spans)) -> String {
    let (text, unsure) = ends(message);
    // Finders see ASCII of the same length, which they may cut anywhere.
    let ascii: String =
        text.bytes().map(|byte| if byte.is_ascii() { byte.into() } else { 'x' }).collect();
    let mut spans = Spans::new();
    find_even_if_encoded(&ascii, 2, &mut spans);
    quotations::find(&ascii, &mut spans);
    tokens::find(&ascii, &mut spans);
    find_more(&ascii, &mut spans);
    shortened(without(&text, spans, unsure))
}

/// Most messages are a few ordinary words, in which no finder would mark anything.
fn is_plain(message: &str) -> bool {
    let is_ordinary = |word: &str| {
        (1..tokens::SHORTEST).contains(&word.len())
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && !word.eq_ignore_ascii_case("bearer")
    };
    message.is_empty() || (message.len() <= LONGEST && message.split(' ').all(is_ordinary))
}

/// Whole words from both ends of a huge message, and the part of them that may not be shown,
/// because it could continue a secret that began in the unread middle.
fn ends(message: &str) -> (Cow<'_, str>, Range<usize>) {
    let message = message.trim_end();
    if message.len() <= READ_START + READ_END {
        return (message.into(), 0..0);
    }
    let start = &message[..message.floor_char_boundary(READ_START)];
    let start = start.trim_end_matches(|c: char| !c.is_whitespace());
    let end = &message[message.ceil_char_boundary(message.len() - READ_END)..];
    let end = end.trim_start_matches(|c: char| !c.is_whitespace());
    let closed = end.rfind(['"', '\'', '`', ']', '>']).unwrap_or_default();
    let from = closed.max(end.floor_char_boundary(end.len().saturating_sub(READ_END / 2)));
    let sure = end[from..].trim_start_matches(|c: char| !c.is_whitespace());
    let text = format!("{start} {end}");
    let unsure = start.len()..text.len() - sure.len();
    (text.into(), unsure)
}

/// A URL within a URL has its delimiters percent-encoded, once for each level.
fn find_even_if_encoded(text: &str, levels: u8, spans: &mut Spans) {
    addresses::find(text, spans);
    keys::find(text, spans);
    if levels == 0 || !text.contains('%') {
        return;
    }
    let (mut decoded, mut origins, mut from) = (String::new(), Vec::new(), 0);
    for escape in pattern!("(?i)%(?:2[356f]|3[adf]|40)").find_iter(text.as_bytes()) {
        decoded.push_str(&text[from..escape.start()]);
        decoded.extend(percent_encoding::percent_decode(escape.as_bytes()).map(char::from));
        origins.extend(from..=escape.start());
        from = escape.end();
    }
    if from > 0 {
        decoded.push_str(&text[from..]);
        origins.extend(from..=text.len());
        let mut found = Spans::new();
        find_even_if_encoded(&decoded, levels - 1, &mut found);
        spans.extend(found.into_iter().map(|span| origins[span.start]..origins[span.end]));
    }
}

/// What the groups of a pattern capture, in all its matches.
fn captured(pattern: &regex::bytes::Regex, text: &str) -> Spans {
    let mut spans = Spans::new();
    // This is much cheaper than setting up for captures.
    if pattern.is_match(text.as_bytes()) {
        for groups in pattern.captures_iter(text.as_bytes()) {
            spans.extend(groups.iter().skip(1).flatten().map(|group| group.range()));
        }
    }
    spans
}

/// Whether what follows is part of an image's name or tag.
fn precedes_image(before: &str) -> bool {
    const LONGEST_NAME: usize = 255;
    let label = pattern!(r#"\b(?:pull|[Ii]mage:?|manifest for|denied for) [`"']?[a-z\d_./:-]*$"#);
    label.is_match(&before.as_bytes()[before.len().saturating_sub(LONGEST_NAME)..])
}

/// Without the punctuation that belongs to the sentence around it.
fn bare(word: &str) -> &str {
    word.trim_end_matches(['"', '\'', '`', '\\', ')', ']', '}', '>', ',', ';', ':', '.'])
}

fn without(text: &str, spans: Spans, unsure: Range<usize>) -> String {
    let mut stand_ins = vec![None; text.len()];
    spans.into_iter().for_each(|span| stand_ins[span].fill(Some(REDACTED)));
    stand_ins[unsure].fill(Some(GAP));
    let (mut kept, mut previous) = (String::new(), None);
    for (at, character) in text.char_indices() {
        match stand_ins[at] {
            None => kept.push(character),
            Some(stand_in) if previous != Some(stand_in) => kept.push_str(stand_in),
            Some(_) => {}
        }
        previous = stand_ins[at];
    }
    kept.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn shortened(text: String) -> String {
    /// A longer word is cut in two rather than lost.
    const LONGEST_WORD: usize = 30;
    if text.chars().nth(LONGEST).is_none() {
        return text;
    }
    let start = &text[..text.floor_char_boundary(KEPT_START)];
    let whole = start.rsplit_once(' ').filter(|(_, part)| part.len() < LONGEST_WORD);
    let start = whole.map_or(start, |(words, _)| words);
    let room = LONGEST - start.chars().count() - GAP.chars().count();
    let end = &text[text.char_indices().nth_back(room - 1).map_or(0, |(at, _)| at)..];
    let whole = end.split_once(' ').filter(|(part, _)| part.len() < LONGEST_WORD);
    [start, GAP, whole.map_or(end, |(_, words)| words)].concat()
}
