//! `scripts/demo`, the first thing a new user runs.

use std::{os::unix::process::CommandExt, path::Path, process::Command};

use nix::sys::signal::{Signal, killpg};
use tempfile::TempDir;

use crate::support::{
    LATEST, Outcome, Process, ProcessTree, Relay, WATCHDOG_BINARY, http_client, mounts_under,
    nomad_binary, repository, scratch_dir, wait_for,
};

#[test]
#[ignore = "needs Nomad"]
fn the_demo_shows_its_findings_verdicts_a_working_page_and_a_remediation_and_cleans_up() {
    let mut demo = Demo::showing(WATCHDOG_BINARY);
    demo.wait_to_print("unexpected_restart");
    let printed = demo.process.stdout();
    let page = printed.lines().find(|line| line.contains("status page")).unwrap();
    let page = http_client().build().unwrap().get(page.rsplit(' ').next().unwrap()).send();
    assert!(page.unwrap().text().unwrap().contains("<title>"));

    for step in ["batch_failed", "service_unhealthy", "A rollout of shop", "canary_wedged"] {
        demo.wait_to_print(step);
    }
    demo.wait_to_print("Remediation is switched on");
    let printed = demo.finish().expect_code(0).stdout;
    for text in [
        "wait billing exits with code 0",
        "No space left on device",
        "wait shop exits with code 1",
        "asked Nomad to replace canary",
        "helped",
        "RESOLVED",
        "Timeline",
    ] {
        assert!(printed.contains(text), "no {text:?} in {printed}");
    }
}

#[test]
#[ignore = "needs Nomad"]
fn the_demo_cleans_up_on_ctrl_c() {
    let mut demo = Demo::showing(WATCHDOG_BINARY);
    demo.wait_to_print("unexpected_restart");
    demo.press_ctrl_c();
    demo.finish().expect_code(130);
}

#[test]
#[ignore = "needs Nomad"]
fn the_demo_fails_and_cleans_up_if_the_watchdog_shows_nothing() {
    let outcome = Demo::showing("true").finish().expect_code(1);
    assert!(outcome.stderr.contains("gave up"), "{outcome:?}");
}

struct Demo {
    process: Process,
    descendants: ProcessTree,
    users_own_cluster: Relay,
    _directory: TempDir,
}

impl Demo {
    fn showing(watchdog: &str) -> Self {
        // Fetching can take longer than a test waits for output.
        nomad_binary(LATEST);
        let directory = scratch_dir();
        let users_own_cluster = Relay::dead_end();
        let process = Process::spawn(
            // A suite run in the background inherits an ignored SIGINT, which no shell can trap.
            Command::new("perl")
                .args(["-e", "$SIG{INT} = 'DEFAULT'; exec { $ARGV[0] } @ARGV"])
                .arg(repository().join("scripts/demo"))
                .env("WATCHDOG_BINARY", watchdog)
                .env("NOMAD_ADDR", users_own_cluster.url())
                .env("NOMAD_NAMESPACE", "production")
                .env("NOMAD_REGION", "elsewhere")
                .process_group(0),
            directory.path(),
        );
        Self {
            process,
            descendants: ProcessTree::default(),
            users_own_cluster,
            _directory: directory,
        }
    }

    fn wait_to_print(&mut self, text: &str) {
        self.process.wait_to_print(text);
        self.descendants.note_descendants_of(self.process.id());
    }

    /// A terminal signals the whole foreground process group.
    fn press_ctrl_c(&self) {
        killpg(self.process.id(), Signal::SIGINT).unwrap();
    }

    /// Waits for the demo to end, and checks that it left nothing behind.
    fn finish(mut self) -> Outcome {
        let outcome = self.process.wait();
        wait_for("its processes to end", || self.descendants.survivors(), Vec::is_empty);
        let scratch =
            outcome.stdout.split_whitespace().find(|word| word.starts_with("/tmp/watchdog-demo."));
        let scratch = Path::new(scratch.expect("the demo does not say where its files are"));
        assert!(mounts_under(scratch).is_empty());
        assert!(!scratch.exists());
        assert_eq!(self.users_own_cluster.connections(), 0);
        outcome
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        self.process.terminate();
    }
}
