//! Where Nomad and the programs behind it quote a job: commands, templates and what they render.
//!
//! Where the end of a quotation is in doubt, the last possible one is taken.

use super::{QUOTED, Spans, captured};

pub fn find(text: &str, spans: &mut Spans) {
    if text.contains('[') {
        arguments(text, spans);
    }
    let other = pattern!(
        // A whole command line, given where only a program was expected.
        r#"(?:\bbinary |\bpath=|extra white space: )"\s*[^\s"]+\s("#,
        QUOTED,
        r#")|\bexec: \\*"[^\s"]+\s(.*)": (?:stat [^\s:]+\s(.*): no such file|executable|permission)"#,
        r"|\bfile \S+\s(.*) not found under path",
        // An argument, given in the program's place.
        r#"|\b(?:binary |path=|exec: )\\*"-+([^\s"]*)"#,
        // Go takes the start of a password with an odd character for a port, and quotes it.
        r#"|\bparse "[\w:+]*//("#,
        QUOTED,
        r#")": invalid (?:(?:port|URL escape) "("#,
        QUOTED,
        r#"))?|\bstrconv\.\w+: parsing "("#,
        QUOTED,
        r")|\binvalid environment variable[^=]*=([^\n]*)",
    );
    spans.extend(captured(other, text));
    if text.contains("emplate") {
        template(text, spans);
    }
}

fn arguments(text: &str, spans: &mut Spans) {
    let list = pattern!(
        // The executor quotes each argument. A change script's are bare.
        r#"\bargs=\[((?:""#,
        QUOTED,
        r#"" ?)*)\]|\barguments:? \[(.*)\](?: on change|\. Exit code)"#,
        r#"|\b(?i:args|argv|arguments|cmd|command|entrypoint)\\?"? ?[=:]? ?\[(?:(.*)\]|(.*))"#,
    );
    spans.extend(captured(list, text));
    spans.extend(captured(pattern!(r"\bscript \S+\s(.*?) with arguments"), text));
}

/// What precedes the position of the error names files and variables, and is kept.
fn template(text: &str, spans: &mut Spans) {
    let position = pattern!(r"\btemplate: \S*:\d+|\berror on line \d+| at <|: (?:parse|execute): ");
    let Some(start) = position.find(text.as_bytes()).map(|found| found.start()) else { return };
    let quotation = pattern!(
        r#" at <(?:(.*)>: |(.*)>$|(.*))|no entry for key "[\w.-]*"|"("#,
        QUOTED,
        r#")"?|`(.*)`|\B'((?:[^'\\]|\\.)*)'"#,
        r"|(?:can't iterate over |; found |\bstdout:\s)(.*)|\bcannot parse (.*) as number",
    );
    let found = captured(quotation, &text[start..]);
    spans.extend(found.into_iter().map(|span| start + span.start..start + span.end));
}
