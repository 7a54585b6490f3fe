//! The secret parts of a URL. No URL parser is used, since errors quote the malformed ones most.

use super::{QUOTED, Spans, bare, captured};

pub fn find(text: &str, spans: &mut Spans) {
    if !text.contains(['/', '@', '?']) {
        return;
    }
    // Between quotes, a password or a query can hold spaces.
    const SCHEME: &str = r"(?:\w+::)?[\w+]+://";
    let quoted = captured(pattern!("\"(", SCHEME, QUOTED, ")|'(", SCHEME, "[^']*)'"), text);
    let words = pattern!(r"\S*[/@?]\S*").find_iter(text.as_bytes()).map(|word| word.range());
    for place in words.chain(quoted) {
        let address = bare(&text[place.clone()]);
        let parts = logins(address).into_iter().chain(query(address)).chain(hook_path(address));
        spans.extend(parts.map(|part| place.start + part.start..place.start + part.end));
    }
}

fn logins(address: &str) -> Spans {
    let login = |(at, _): (usize, &str)| {
        let (before, after) = address.split_at(at);
        if pattern!(r"^@sha\d+:").is_match(after.as_bytes()) {
            return None;
        }
        let start = match before.rfind("://") {
            Some(scheme) => scheme + "://".len(),
            // With no password either, it is such as `git@host` or `path@namespace`.
            None => {
                let getter = pattern!(r"^\W*\w+::").find(before.as_bytes());
                let from = getter.map_or(0, |getter| getter.end());
                pattern!(r"[\w.%+~@-]*:").find_at(before.as_bytes(), from)?.start()
            }
        };
        // A password can hold a slash, and a path an `@`.
        let login = &before.as_bytes()[start..];
        let has_host = pattern!(r"^(?:[a-z\d_-]*|[\w-]+\.[\w.-]+|\[[^/]*\])/").is_match(login);
        // Or is that a user and a password? Then a host follows, and not a version or a scope.
        let has_port = pattern!(r"^(?:localhost|[\w-]+\.[\w.-]+|\[[^/]*\]):\d+/").is_match(login);
        let is_version = pattern!(r"^@(?:v\d|\d+x\b|\d+(?:\.\d+){0,2}(?:[^\d.]|\.\D|$)|latest\b)");
        let is_in_path = before.ends_with('/') || is_version.is_match(after.as_bytes());
        (!(has_host || has_port && is_in_path)).then_some(start..at)
    };
    // What stands for the port is no number, so this is a login that was cut off before its `@`.
    let mut spans = captured(pattern!(r"://([\w.%+~-]*:\d*[A-Za-z][^/@]*)$"), address);
    // Bounds the work. The last login's span takes in the others.
    let signs = || address.match_indices('@');
    spans.extend(signs().take(16).chain(signs().skip(16).last()).filter_map(login));
    spans
}

/// With the fragment.
fn query(address: &str) -> Spans {
    captured(pattern!(r"(?:/[^?#]*[?#]|\w\.\w+(?::\d+)?\?)(.+)|\?([\w.-]+=.*)"), address)
}

/// Whoever knows a webhook's path can post to it.
fn hook_path(address: &str) -> Spans {
    let hook = pattern!(
        r#"(?i)(?:://|^|[@"'`(<=])(?:"#,
        // Hosts that serve nothing else.
        r"(?:(?:[\w-]+\.)*(?:web)?hooks?\.[\w.-]+|hc-ping\.com|nosnch\.in|ntfy\.sh|cronitor\.link",
        r"|maker\.ifttt\.com|outlook\.office\.com)(?::\d+)?/",
        // Discord, Mattermost, PagerDuty, Uptime Kuma, Lark, Telegram and those that copy them.
        r"|[\w.-]+(?::\d+)?/(?:(?:api/(?:v\d+/)?)?(?:web)?hooks?/|integration/|api/push/",
        r"|open-apis/bot/v\d+/hook/)",
        r")(.+)|/bot(\d+:[\w-]+)",
    );
    captured(hook, address)
}
