//! What programs print, beyond what messages hold: whole settings, headers, and values that run on
//! over several lines.

use super::keys::is_secret;
use super::{QUOTED, REDACTED, Spans, captured};

pub fn find(text: &str, spans: &mut Spans) {
    // A setting on a line of its own, as a dump of the environment has it, and a header anywhere.
    let setting =
        pattern!(r#"^[\s>]*(?:export +|declare -x +)?([\w.-]+)(?: *= *|\t+|:? {2,})(.+)"#);
    let header = pattern!(r#"(?i)\b((?:proxy-)?authorization|(?:set-)?cookie): +([^"]+)"#);
    let element = pattern!(r"<([\w.:-]+)(?: [^<>]*)?>([^<]+)");
    let pair = pattern!(
        r#"(?i)\b(?:name|key)\\?"? *[:=] *\\?"?([\w.-]+)\\?"?[, ]+\\?"?value\\?"? *[:=] *\\?("(?:"#,
        QUOTED,
        r#")|\S+)"#
    );
    // As Python prints a list of headers, and PHP an array.
    let tuple = pattern!(r#"\(b?["']([\w.-]+)["'], *b?("[^"]*|'[^']*)"#);
    let entry = pattern!(r"\[([\w.-]+)\] => (.+)");
    for form in [setting, header, element, pair, tuple, entry] {
        for found in captured(form, text).chunks_exact(2) {
            spans.extend(is_secret(&text[found[0].clone()]).then(|| found[1].clone()));
        }
    }
    spans.extend(captured(pattern!(r#" (?:-u *|--user[ =])["']?[\w.@-]+:([^\s"']+)"#), text));
    spans.extend(flags(text));
}

/// The short flags by which well-known commands take a password.
fn flags(text: &str) -> Spans {
    let flag = pattern!(
        r"\b(?:(?:mysql|mariadb)\S* (?:.* )?-p|(?:redis|valkey)-cli (?:.* )?-a +|sshpass -p *",
        r#"|(?:mongo|docker login)\S* (?:.* )?-p +)("[^"]*|'[^']*|\S+)"#,
    );
    captured(flag, text)
}

/// Redacts each line. What only its neighbours show to be secret goes whole: the body of a private
/// key, whichever of its ends is there, and a value that follows its key.
pub fn redact_log(lines: &[String]) -> Vec<String> {
    let has = |line: &String, mark: &str| line.contains(mark) && line.contains("PRIVATE KEY");
    let first_mark = lines.iter().find(|it| has(it, "-----BEGIN") || has(it, "-----END"));
    let mut is_in_key = first_mark.is_some_and(|it| !has(it, "-----BEGIN"));
    // The indent of a key whose value has yet to come, and whether that is due on the next line.
    let mut open_key = None::<(usize, bool)>;
    let redact_line = |line: &String| {
        let (text, indent) = (line.trim(), line.len() - line.trim_start().len());
        open_key.take_if(|(own, is_due)| !std::mem::take(is_due) && indent <= *own);
        let is_hidden = is_in_key || open_key.is_some();
        is_in_key = !has(line, "-----END") && (is_in_key || has(line, "-----BEGIN"));
        if is_hidden {
            return REDACTED.into();
        }
        // A sentence that ends in such a word has no value, unless the next line is indented.
        let is_sentence = text.ends_with(':') && text.contains(' ');
        open_key = awaits_value(text).then_some((indent, !is_sentence));
        format!("{:1$}{2}", "", indent.min(16), super::redact_with(text, find))
    };
    lines.iter().map(redact_line).collect()
}

fn awaits_value(line: &str) -> bool {
    let key = pattern!(r#"([\w.-]+)["']? *[:=] *(?:[|>][+-]?|[\[{(]|"""|\\)?$|^<([\w.-]+)>$"#);
    let name = pattern!(r#"(?i)^(?:- )?"?(?:name|key)"? *[:=] *"?([\w.-]+)"?,?$"#);
    let names = captured(key, line).into_iter().chain(captured(name, line));
    names.into_iter().any(|it| is_secret(&line[it]))
}
