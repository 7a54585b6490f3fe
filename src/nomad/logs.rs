//! Reads the end of a task's log, and makes it fit to be shown. Nothing unredacted leaves here.

use std::time::Duration;

use super::client::Request;
use super::{Client, Error};
use crate::model::text::{printable, redact};
use crate::model::{LogTail, TaskLog};

const WINDOW: usize = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);
/// The task may write more while it is read.
const SIZE_LIMIT: usize = 1 << 20;
const BINARY: &str = "[binary output]";

/// The error is a refusal. A client that is away, or a log that is gone, gives an empty tail.
pub async fn read_log(client: &Client, log: &TaskLog) -> Result<LogTail, String> {
    for stream in ["stderr", "stdout"] {
        let needs =
            format!("read-logs in namespace {}; apply deploy/logs.policy.hcl", log.job.namespace);
        let request = Request::new(&["client", "fs", "logs", &log.allocation.to_string()], needs)
            .with("namespace", &log.job.namespace)
            .with("task", &log.task)
            .with("type", stream)
            .with("plain", true)
            .with("origin", "end")
            .with("offset", WINDOW);
        let body = match client.get(&request.within(TIMEOUT).up_to(SIZE_LIMIT)).await {
            Ok(answer) => answer.body,
            Err(Error::Forbidden(why)) => return Err(why),
            Err(_) => break,
        };
        let is_whole = body.len() < WINDOW;
        let lines = lines(&body[body.len().saturating_sub(WINDOW)..], is_whole);
        if !lines.is_empty() {
            return Ok(LogTail { is_stdout: stream == "stdout", lines, is_whole });
        }
    }
    Ok(LogTail::default())
}

fn lines(bytes: &[u8], is_whole: bool) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = Vec::from_iter(text.split(['\n', '\r']).filter(|it| !it.trim().is_empty()));
    // What would mark a secret may be in the part that was cut off.
    match &mut lines[..] {
        _ if is_whole => {}
        [only] => *only = only.splitn(3, ' ').nth(2).unwrap_or("[the end of a very long line]"),
        _ => _ = lines.drain(..lines.len().min(1)),
    }
    let lines = Vec::from_iter(lines.into_iter().map(readable));
    let mut shown: Vec<String> = Vec::new();
    for (line, is_secret) in lines.iter().zip(secret_lines(&lines)) {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let line = if is_secret {
            "[redacted]".into()
        } else {
            format!("{:1$}{2}", "", indent.min(16), printable(&redact(line.trim())))
        };
        if !(is_secret || line == BINARY) || shown.last() != Some(&line) {
            shown.push(line);
        }
    }
    shown
}

fn readable(line: &str) -> String {
    let is_odd = |it: &char| {
        *it == char::REPLACEMENT_CHARACTER || (it.is_control() && !"\t\x1b".contains(*it))
    };
    if line.chars().filter(is_odd).count() * 5 > line.chars().count() {
        return BINARY.into();
    }
    anstream::adapter::strip_str(&line.replace('\t', "    ")).to_string()
}

/// Those that only their neighbours show to be secret: the body of a private key, whichever of its
/// ends the window has, and a value on the line after its key.
fn secret_lines(lines: &[String]) -> Vec<bool> {
    let has = |line: &String, mark: &str| line.contains(mark) && line.contains("PRIVATE KEY");
    let first_mark = lines.iter().find(|it| has(it, "-----BEGIN") || has(it, "-----END"));
    let mut is_in_key = first_mark.is_some_and(|it| !has(it, "-----BEGIN"));
    let mut follows_key = false;
    let judge = |line: &String| {
        let is_secret = is_in_key || follows_key;
        is_in_key = !has(line, "-----END") && (is_in_key || has(line, "-----BEGIN"));
        let key = line.trim_end().trim_end_matches(['|', '>', '-', ' ']);
        let last_word =
            key.trim_end_matches([':', '=', ' ']).rsplit(' ').next().unwrap_or_default();
        follows_key = key.ends_with([':', '='])
            && redact(&format!("{last_word}=hunter2")).contains("[redacted]");
        is_secret
    };
    lines.iter().map(judge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_in_their_usual_shapes_are_hidden_and_the_panic_is_kept() {
        let log = "connecting to postgres://shop:hunter2@db:5432/shop\nDB_PASSWORD=hunter2\n\
            \x1b[31mAPI_KEY\x1b[0m=hunter2\n{\"user\":\"a\",\"password\":\"hunter2\"}\n\
            Authorization: Bearer hunter2\n\"client_secret\":\n    \"hunter2\",\npassword: |\n  hunter2\n\
            -----BEGIN RSA PRIVATE KEY-----\nMIIBhunter2\nhunter2=\n-----END RSA PRIVATE KEY-----\n\
            panic: index out of range [5]\r\n\tmain.go:12\n";
        for start in 0..log.find("panic").unwrap() {
            let shown = lines(&log.as_bytes()[start..], start == 0).join("\n");
            // A value is recognised only with its key.
            let has_lost_a_key = ["\"client_secret", "password: |"].iter().any(|key| {
                let at = log.find(key).unwrap();
                (at..=at + log[at..].find('\n').unwrap()).contains(&start)
            });
            assert!(has_lost_a_key || !shown.contains("hunter2"), "{start}: {shown}");
            assert!(shown.ends_with("    main.go:12"), "{shown}");
        }
        assert!(lines(log.as_bytes(), true).contains(&"panic: index out of range [5]".into()));
    }

    #[test]
    fn binary_output_and_endless_lines_stay_short() {
        let binary = Vec::from_iter((0..WINDOW).map(|it| [0, 0xff, 0x80, b'\n', 1][it % 5]));
        assert_eq!(lines(&binary, false), [BINARY]);
        assert_eq!(lines(&[b'x'; WINDOW], false), ["[the end of a very long line]"]);
        let words = lines(("some words ".repeat(1400) + "the end").as_bytes(), false);
        assert!(words.len() == 1 && words[0].len() < 400 && words[0].ends_with("the end"));
    }
}
