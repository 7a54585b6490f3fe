//! docs/tutorial.md, followed from top to bottom.
//!
//! | Block | Is |
//! |---|---|
//! | `sh` | A script that must succeed |
//! | `console` | One command, and lines that it must print |
//! | `text` | Lines of a message that must reach ntfy |

use std::{env, fs, os::unix::fs::symlink, process::Command, sync::LazyLock};

use regex::Regex;
use tempfile::TempDir;

use crate::support::{
    Cluster, Inbox, LATEST, Ntfy, Outcome, Ports, Process, WATCHDOG_BINARY, nomad_binary,
    repository, run, scratch_dir, wait_for,
};

/// Where the reader puts the ID from their own alert.
const FINDING_ID: &str = "5c1e8a90d37b42f6";

#[test]
#[ignore = "needs Nomad and ntfy"]
fn the_tutorials_commands_work_and_show_what_it_says() {
    let (nomad, ntfy) = (Cluster::start(LATEST), Ntfy::start());
    let tutorial = fs::read_to_string(repository().join("docs/tutorial.md")).unwrap();
    let tutorial = tutorial
        .replace("https://nomad.example.com:4646", nomad.url())
        .replace("https://ntfy.sh/YOUR-TOPIC", &ntfy.receiver_url())
        .replace("worker-1", nomad.clients[0].name());
    let (mut shell, output) = (Shell::new(), scratch_dir());
    let (mut watchdog, mut finding_id) = (None, String::new());

    for block in tutorial.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) if script.starts_with("export ") => shell.exports += script,
            ("sh", script) if script.starts_with("nomad-watchdog run") => {
                let mut command = shell.command(&format!("exec {script}"));
                let process = watchdog.insert(Process::spawn(&mut command, output.path()));
                process.wait_to_print("watching");
            }
            ("sh", script) => {
                run(&mut shell.command(&script.replace(FINDING_ID, &finding_id))).expect_code(0);
            }
            ("console", session) => {
                let (line, shown) = session.strip_prefix("$ ").unwrap().split_once('\n').unwrap();
                let is_as_shown = |it: &Outcome| it.status.success() && shows(&it.stdout, shown);
                let what = format!("`{line}` to print\n{shown}");
                wait_for(&what, || run(&mut shell.command(line)), is_as_shown);
            }
            ("text", shown) => {
                let texts = || Vec::from_iter(ntfy.shown().into_iter().map(|it| it.text));
                let what = format!("ntfy to get\n{shown}");
                let texts = wait_for(&what, texts, |all| all.iter().any(|it| shows(it, shown)));
                let text = texts.iter().find(|it| shows(it, shown)).unwrap();
                finding_id = text.split_whitespace().last().unwrap().to_owned();
            }
            (language, _) => panic!("a block of {language:?} is neither run nor compared"),
        }
    }
    assert!(watchdog.is_some() && !finding_id.is_empty(), "the tutorial paged nobody");
}

#[test]
fn output_may_differ_from_the_tutorial_only_in_what_changes_from_run_to_run() {
    let shown = "run 9b1f04c2 exited with code 1\n…\nResolved at 2026-03-02T03:02:55Z, after 2m 5s";
    let printed = "run 00c0ffee exited with code 1\nResolved at 2027-01-01T00:00:00Z, after 9s";
    assert!(shows(printed, shown));
    assert!(!shows(&printed.replace("code 1", "code 2"), shown));
    assert!(!shows(&printed.replace("Resolved", "Ended"), shown));
}

/// Whether each line of `shown` is one of `printed`. A line of `…` stands for any that are left out.
fn shows(printed: &str, shown: &str) -> bool {
    let printed = Vec::from_iter(printed.lines().map(without_particulars));
    let mut lines = shown.lines().filter(|it| !["", "…"].contains(&it.trim()));
    lines.all(|line| printed.contains(&without_particulars(line)))
}

fn without_particulars(line: &str) -> String {
    static PARTICULAR: LazyLock<Regex> = LazyLock::new(|| {
        let time = "[0-9-]{10}T[0-9:]{8}Z";
        let id = "[0-9a-f]{8}[0-9a-f-]*";
        let host = "://[^/ ]+";
        let span = "after (under 1s|[0-9]+[ms]( [0-9]+s)?)";
        Regex::new(&[time, id, host, span].join("|")).unwrap()
    });
    PARTICULAR.replace_all(line, "#").into_owned()
}

/// The reader's terminal, in an empty home directory.
struct Shell {
    exports: String,
    home: TempDir,
    /// In place of the default port, at which the developer's own watchdog may listen.
    ports: Ports,
}

impl Shell {
    fn new() -> Self {
        let home = scratch_dir();
        let bin = home.path().join("bin");
        fs::create_dir(&bin).unwrap();
        symlink(nomad_binary(LATEST), bin.join("nomad")).unwrap();
        symlink(WATCHDOG_BINARY, bin.join("nomad-watchdog")).unwrap();
        Self { exports: String::new(), home, ports: Ports::reserve() }
    }

    fn command(&self, script: &str) -> Command {
        let script = format!("{}{script}", self.exports);
        // An edit to the tutorial must not aim this test at anything but its own servers.
        assert!(script.contains("export NOMAD_ADDR=http://127.0.0.1:"), "{script}");
        assert!(script.split("://").skip(1).all(|it| it.starts_with("127.0.0.1:")), "{script}");
        let (home, listen) = (self.home.path(), format!("127.0.0.1:{}", self.ports.http));
        let mut command = Command::new("/bin/sh");
        command
            .args(["-ec", script.as_str()])
            .current_dir(home)
            .env_clear()
            .env("PATH", format!("{}/bin:{}", home.display(), env::var("PATH").unwrap()))
            .env("HOME", home)
            .env("USER", "alice")
            .env("NOMAD_WATCHDOG_LISTEN", &listen)
            .env("NOMAD_WATCHDOG_URL", format!("http://{listen}"));
        command
    }
}
