//! Reads the end of a task's log, and makes it fit to be shown. Nothing unredacted leaves here.

use std::time::Duration;

use serde::Deserialize;

use super::client::Request;
use super::{Checkup, Client, Error};
use crate::model::text::{printable, redact_log};
use crate::model::{JobKey, LogTail, TaskLog};

const WINDOW: usize = 16 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);
/// The task may write more while it is read.
const SIZE_LIMIT: usize = 1 << 20;
/// Nomad writes a task's output to its file this often, and can tell of a failure sooner.
const FLUSH: Duration = Duration::from_millis(100);
const BINARY: &str = "[binary output]";

/// The error is a refusal. A client that is away, or a log that is gone, gives an empty tail.
pub async fn read_log(client: &Client, log: &TaskLog) -> Result<LogTail, String> {
    tokio::time::sleep(FLUSH).await;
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

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "ID")]
    id: String,
    #[serde(rename = "Namespace")]
    namespace: String,
    #[serde(rename = "JobID")]
    job: String,
}

/// Asks for the log of a task that does not exist, since Nomad looks at the token first.
pub async fn examine_logs(client: &Client, is_wanted: impl Fn(&JobKey) -> bool) -> Checkup {
    let list = Request::new(&["allocations"], "read-job").with("namespace", "*");
    let list = list.with("task_states", false).with("per_page", 500).within(TIMEOUT);
    let listed = client
        .get(&list)
        .await
        .ok()
        .and_then(|it| serde_json::from_slice::<Vec<Listed>>(&it.body).ok());
    let Some(it) =
        listed.into_iter().flatten().find(|it| is_wanted(&JobKey::new(&it.namespace, &it.job)))
    else {
        let detail = "not tested, since no allocation of a job in evidence.logs was found";
        return Checkup::warning(
            "read-logs",
            detail,
            "check the patterns, or run this again once one runs",
        );
    };
    let request = Request::new(
        &["client", "fs", "logs", &it.id],
        format!("read-logs in namespace {}", it.namespace),
    );
    let request = request.with("namespace", &it.namespace).with("task", "/").with("type", "stderr");
    match client.get(&request.within(TIMEOUT).up_to(SIZE_LIMIT)).await {
        Err(Error::Forbidden(why)) => {
            Checkup::failed("read-logs", why, "add deploy/logs.policy.hcl to the token")
        }
        _ => Checkup::ok("read-logs", "granted"),
    }
}

fn lines(bytes: &[u8], is_whole: bool) -> Vec<String> {
    let text = String::from_utf8_lossy(bytes);
    let mut lines = Vec::from_iter(text.split(['\n', '\r']).filter(|it| !it.trim().is_empty()));
    // What would mark a secret may be in the part that was cut off.
    if let (false, [only]) = (is_whole, &mut lines[..]) {
        *only = only.splitn(3, ' ').nth(2).unwrap_or("[the end of a very long line]");
    }
    let cut = usize::from(!is_whole && lines.len() > 1);
    let lines = Vec::from_iter(lines.into_iter().map(readable));
    let mut shown =
        Vec::from_iter(redact_log(&lines).iter().skip(cut).map(|it| printable(it).to_string()));
    if let (false, 0, [only]) = (is_whole, cut, &mut shown[..])
        && !only.starts_with('[')
    {
        only.insert_str(0, "… ");
    }
    shown.dedup_by(|a, b| a == b && [BINARY, "[redacted]"].contains(&&**a));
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::nomad::Connection;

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
    fn what_programs_print_of_their_settings_is_hidden() {
        for log in [
            r#"  "password" : "hunter2","#,
            "spring.datasource.password : hunter2",
            r#"[{"name":"DB_PASSWORD","value":"a hunter2"}]"#,
            "- name: DB_PASSWORD\n  value: hunter2",
            "\"Name\": \"DB_PASSWORD\",\n\"Value\": \"hunter2\"",
            "\"api_keys\": [\n  \"a\",\n  \"hunter2\"\n]",
            "password: |\n  a\n  hunter2",
            "DB_PASSWORD=correct horse hunter2",
            "DB_PASSWORD\thunter2",
            "> Authorization: ApiKey hunter2",
            "Cookie: theme=dark; sid=hunter2",
            "+ curl -u admin:hunter2 http://db",
            "<password>hunter2</password>",
            "[('X-Api-Key', 'hunter2'), (b'authorization', b'Token hunter2')]",
            "    [password] => hunter2",
            "+ mysql -uroot -phunter2 shop",
            "+ redis-cli -h db -a hunter2 ping",
            "+ sshpass -p hunter2 ssh db",
            "Error: missing password:",
        ] {
            let shown = lines(format!("{log}\npanic: boom").as_bytes(), true).join("\n");
            assert!(!shown.contains("hunter2") && shown.ends_with("\npanic: boom"), "{shown}");
        }
        for plain in [
            "level=error msg=\"no such host\" port=5432",
            "KeyError: 'shop'",
            "at Main.run(Main.java:12)",
        ] {
            assert_eq!(lines(plain.as_bytes(), true), [plain]);
        }
    }

    #[tokio::test]
    async fn nomad_is_given_the_time_to_write_the_last_lines() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let (region, token, http_auth, tls) = Default::default();
        let client = Client::new(Connection { address, region, token, http_auth, tls }).unwrap();
        let (job, group, task) = (JobKey::new("default", "shop"), "web".into(), "app".into());
        let log = TaskLog { job, group, allocation: "a".into(), task, is_of_failure: true };
        let failed_at = std::time::Instant::now();
        tokio::select! {
            _ = listener.accept() => assert!(failed_at.elapsed() >= FLUSH),
            tail = read_log(&client, &log) => panic!("it asked for nothing: {:?}", tail.err()),
        }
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
