//! Values that stand under a secret-looking name.

use std::ops::Range;

use super::{QUOTED, Spans, bare, captured, precedes_image};

const OPERATOR: &str = r"(?:[=!<>]+|is|not|regexp|version|semver|(?:is|set|distinct)_\w+)";
/// Reading one long value again from each key within it would take quadratic time.
const MOST_NESTED_VALUES: usize = 16;

pub fn find(text: &str, spans: &mut Spans) {
    assignments(text, spans);
    if text.contains("${") {
        spans.extend(constraint(text));
    }
    let quoted =
        pattern!(r#"(?i)\b(?:token|password|passphrase|api key) +(?:"("#, QUOTED, r")|'([^']*))");
    spans.extend(captured(quoted, text));
    let mut hidden = 0..0;
    for bearer in pattern!(r"(?i)\bbearer +").find_iter(text.as_bytes()) {
        let is_prose = pattern!(r"^(?:tokens?|auth|authentication|realm)(?:[\s=:,]|$)")
            .is_match(&text.as_bytes()[bearer.end()..]);
        if !is_prose && !hidden.contains(&bearer.end()) {
            hidden = value(text, bearer.end());
            spans.push(hidden.clone());
        }
    }
}

pub fn is_secret(name: &str) -> bool {
    let secret = pattern!(
        "(?i)passw|passphrase|secret|token(?:[^i]|id|$)|credential|authorization|cookie|signature",
        "|(?:api|access|private|ssh|licen[cs]e|master|auth|app|signing|encryption)key",
        "|(?:^|[^a-z])(?:keys?|pass|pwd?|auth|creds?|sig|jwt|psk|pat|pin|salt|licen[cs]e)(?:[^a-z]|$)",
        "|(?:pass|pwd)(?:[^a-z]|$)|(?-i:(?:[a-z](?:Key|Auth)|[A-Z]KEY)(?:[^A-Za-z]|[A-Z][a-z]|$))",
        "|(?-i:[a-z](?:Key|Pass|Pwd|Auth)[A-Z])",
    );
    // These tell of a secret without holding it.
    let harmless = pattern!(
        "(?i)[_.-](?:file|path|dir|name|type|version|ttl|addr|host|port|method|enabled|provider)$",
        "|^(?:(?:by|com|sur)pass|oldpwd)$",
    );
    secret.is_match(name.as_bytes()) && !harmless.is_match(name.as_bytes())
}

/// `KEY=value`, `key: value`, `"key":"value"` and `--key value`.
fn assignments(text: &str, spans: &mut Spans) {
    let key = pattern!(
        r#"[\w.-]+\\*["'}]?(?: *(?:=>|==?) *|:[ \t]*| +: +)"#,
        r#"|\B--?[A-Za-z][\w.-]*(?:\\*["'],?)? +(?:= *)?"#,
    );
    let (mut hidden_until, mut nested) = (0, 0);
    for key in key.find_iter(text.as_bytes()) {
        let (written, rest) = (&text[key.range()], &text[key.end()..]);
        let is_nested = key.end() < hidden_until;
        if is_nested && !rest.starts_with(['"', '\'', '\\', '[', '{']) {
            continue;
        }
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let (name, separator) = written.split_at(written.find(|c| !is_in_name(c)).unwrap_or(0));
        let before = &text[..key.start()];
        let is_in_path = before.ends_with('/') || precedes_image(before);
        let is_colon = separator.contains(':');
        // The last word of a quoted URL or assignment, and then the sentence goes on.
        if before.ends_with('=') && separator == "\": " && !rest.starts_with(['"', '\'']) {
            continue;
        }
        if !is_secret(name) || (is_colon && (is_in_path || is_no_value(name, separator, rest))) {
            continue;
        }
        nested += usize::from(is_nested);
        if nested > MOST_NESTED_VALUES {
            return spans.push(key.end()..text.len());
        }
        let scheme = pattern!(r"(?i)^(?:bearer|basic|token|digest|negotiate) +");
        let hidden = value(text, key.end() + scheme.find(rest.as_bytes()).map_or(0, |it| it.end()));
        hidden_until = hidden_until.max(hidden.end);
        spans.push(hidden);
    }
}

/// A colon also stands before a port, an image's tag, and the cause of an error.
fn is_no_value(name: &str, separator: &str, rest: &str) -> bool {
    if separator == ":" {
        let port_or_tag = pattern!(r"^(?://|(?:v?\d+\.\d|\d{1,5}\b|latest\b))");
        let last_word = name.rsplit(['.', '-']).next().unwrap_or(name);
        let is_password = pattern!("(?i)pass|pwd|pin").is_match(last_word.as_bytes());
        return !is_secret(last_word) || (!is_password && port_or_tag.is_match(rest.as_bytes()));
    }
    let cause = pattern!(
        r"(?i)^(?:error|errors|failed|failure|unable|cannot|can't|could|no|not|invalid|missing|bad",
        r"|unexpected|unknown|permission|access|denied|forbidden|unauthorized|expired|connection",
        r"|context|timeout|timed|eof|rpc|dial|lookup|open|stat|read|write|exit|get|put|post|head",
        r"|file|acl|vault|consul|nomad|role|the|tls|x509|http|\d{1,3})(?:[:.,]?(?:\s|$))",
    );
    cause.is_match(rest.as_bytes())
}

/// A quotation, a list or a word.
fn value(text: &str, start: usize) -> Range<usize> {
    let rest = &text[start..];
    let enclosed = pattern!(
        "^(?:\"(",
        QUOTED,
        r#")|\\+"(.*?)(?:\\"(?:[\s,:;}\]"]|$)|$)|'([^']*)|\[([^\]]*)|\{([^}]*))"#,
    );
    let word = || 0..bare(rest.split(char::is_whitespace).next().unwrap_or(rest)).len();
    let span = captured(enclosed, rest).pop().unwrap_or_else(word);
    start + span.start..start + span.end
}

/// The scheduler writes a constraint's two sides as they are, so a value can hold anything.
fn constraint(text: &str) -> Option<Range<usize>> {
    let is_secret_in = |side: &Range<usize>| {
        let side = &text[side.clone()];
        captured(pattern!(r"\$\{([^}]*)\}"), side).into_iter().any(|name| is_secret(&side[name]))
    };
    let on_the_left = pattern!(r"^(\S*\$\{\S*) ", OPERATOR, " (.*)");
    let distinct = pattern!(r"^distinct_property: (\S*?)=(.*) used by \d+ allocs$");
    for form in [on_the_left, distinct] {
        if let [attribute, value] = &captured(form, text)[..]
            && is_secret_in(attribute)
        {
            return Some(value.clone());
        }
    }
    match &captured(pattern!("^(.*) ", OPERATOR, r" (\S*\$\{\S*)$"), text)[..] {
        [value, attribute] if is_secret_in(attribute) => Some(value.clone()),
        _ => None,
    }
}
