//! Words that have the shape of a token.

use std::ops::Range;

use super::{Spans, captured, precedes_image};

/// Of a word that is judged by its letters alone.
pub const SHORTEST: usize = 20;

pub fn find(text: &str, spans: &mut Spans) {
    let known = pattern!(
        r"\b(eyJ[\w-]+\.[\w.-]*[\w-]|hv[sbr]\.[\w-]{6,}|[sbr]\.[A-Za-z0-9]{24,}",
        r"|A[KS]IA[A-Z0-9]{16}|(?:gh[pousr]|github_pat|[sr]k_(?:live|test)|whsec|dckr_pat)_[\w-]{16,}",
        r"|(?:xox[a-z]|xapp|glpat)-[\w-]{6,}|AIza[\w-]{30,})",
        r"|-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|$)",
    );
    spans.extend(captured(known, text));
    let uuids = pattern!("[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}");
    let uuids = uuids.find_iter(text.as_bytes()).map(|uuid| uuid.range());
    spans.extend(uuids.filter(|uuid| !names_an_object(&text[..uuid.start])));
    for run in pattern!(r"[\w+/-]{20,}=*").find_iter(text.as_bytes()) {
        random_parts(text, run.range(), spans);
    }
}

/// Nomad's and Consul's tokens are UUIDs, so one is shown only after words that say what it is.
fn names_an_object(before: &str) -> bool {
    let label = pattern!(
        r"(?i)(?:\b(?:allocs?|alloc_mounts|allocations?|\w+\.slice)[/\\]+",
        r#"|\b(?:alloc|allocation|deployment|evaluation|node|(?:on|from) client)(?:[ _]id)?[ =]"?"#,
        r"|\$\{node\.unique\.id\} \S+ )$",
    );
    label.is_match(last_bytes(before))
}

fn random_parts(text: &str, run: Range<usize>, spans: &mut Spans) {
    let whole = &text[run.clone()];
    let pieces = |pattern: &regex::bytes::Regex| -> Spans {
        let found = pattern.find_iter(whole.as_bytes());
        found.map(|piece| run.start + piece.start()..run.start + piece.end()).collect()
    };
    let mut parts = pieces(pattern!("[^/]{20,}"));
    parts.retain(|part| is_base64(&text[part.clone()]));
    // In a path only the odd part goes. Elsewhere a slash is one more character of Base64.
    let is_path = whole.starts_with('/') || text[..run.start].ends_with(['.', ':']);
    if (!is_path || parts.is_empty()) && is_base64(whole) {
        spans.push(run.clone());
    }
    spans.extend(parts);
    let words = pieces(pattern!("[[:alnum:]]{20,}")).into_iter();
    spans.extend(words.filter(|word| {
        let (before, word) = (&text[..word.start], &text[word.clone()]);
        (is_base64(word) || mixes_in_digits(word)) && !is_digest(before, word)
    }));
}

/// Both cases, which change more often than in a name made of words.
fn is_base64(run: &str) -> bool {
    let share = |count: usize| count * 100 / run.len();
    let of_case = |is: fn(&u8) -> bool| share(run.bytes().filter(is).count());
    let words = run.split(|c: char| !c.is_ascii_lowercase()).filter(|word| word.len() > 2);
    of_case(u8::is_ascii_uppercase) >= 15
        && of_case(u8::is_ascii_lowercase) >= 15
        && share(changes(run, |byte| (byte.is_ascii_digit(), byte.is_ascii_uppercase()))) >= 28
        && share(words.map(str::len).sum()) < 55
}

fn mixes_in_digits(word: &str) -> bool {
    changes(word, |byte| byte.is_ascii_digit()) >= (word.len() / 6).max(4)
}

/// How many neighbouring letters and digits differ in kind.
fn changes<T: PartialEq>(run: &str, kind: fn(u8) -> T) -> usize {
    let pairs = run.as_bytes().windows(2).filter(|pair| pair.iter().all(u8::is_ascii_alphanumeric));
    pairs.filter(|pair| kind(pair[0]) != kind(pair[1])).count()
}

/// A checksum, a container's ID, or a commit in a path or an image's tag.
fn is_digest(before: &str, word: &str) -> bool {
    let labelled = pattern!(
        r#"(?i)(?:\b(?:sha\d+|md5|container|commit|checksum|expected|got):? ?"?|/nix/store/)$"#
    );
    let is_hash = matches!(word.len(), 40 | 64) && word.bytes().all(|it| it.is_ascii_hexdigit());
    labelled.is_match(last_bytes(before))
        || precedes_image(before)
        || (is_hash && pattern!(r"[:/][\w.-]*$").is_match(last_bytes(before)))
}

fn last_bytes(text: &str) -> &[u8] {
    &text.as_bytes()[text.len().saturating_sub(48)..]
}
