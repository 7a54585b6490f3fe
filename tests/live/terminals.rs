//! What the commands do on a terminal, off one, and when nobody reads.

use std::{
    fs,
    io::{self, Write},
    process::Command,
};

use nix::sys::signal::SIGINT;

use crate::support::{
    Held, Outcome, StandIn, Tap, Terminal, Watchdog, WatchdogCommand, objects, repository, run,
    scratch_dir,
};

const ERASE_LINE: &str = "\r\x1b[2K";

fn capture() -> String {
    let path = repository().join("tests/recordings/crash-exit-3-1.11.3/stream.ndjson.gz");
    path.display().to_string()
}

fn is_styled(text: &str) -> bool {
    let is_style =
        |rest: &str| rest.trim_start_matches(|c| matches!(c, '0'..='9' | ';')).starts_with('m');
    text.split("\x1b[").skip(1).any(is_style)
}

/// A cluster with a finding, a watchdog on it, and a command that knows of both.
fn troubled() -> (StandIn, Watchdog, WatchdogCommand) {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    let watchdog = nomad.watchdog().watch();
    let command = nomad.watchdog().env("NOMAD_WATCHDOG_URL", watchdog.url()).env("TERM", "xterm");
    (nomad, watchdog, command)
}

#[test]
fn colour_appears_only_on_a_terminal_and_without_no_color() {
    let ((_nomad, _watchdog, command), capture) = (troubled(), capture());
    let on_terminal = |command: &WatchdogCommand, call: &[&str]| {
        let terminal = Terminal::open();
        let (mut process, _output) = command
            .spawn_rewired(call, |it| it.stdout(terminal.stream()).stderr(terminal.stream()));
        process.wait();
        terminal.close()
    };
    let failing = ["replay", "/nonexistent"];
    for call in [
        &["check"][..],
        &["doctor"],
        &["explain", "shop"],
        &["replay", &capture],
        &failing,
        &["--help"],
    ] {
        assert!(is_styled(&on_terminal(&command, call)), "{call:?}");
        let plain = on_terminal(&command.clone().env("NO_COLOR", "1"), call);
        assert!(!plain.is_empty() && !is_styled(&plain), "{call:?}: {plain:?}");
        let Outcome { stdout, stderr, .. } = command.run(call);
        assert!(!(stdout + &stderr).contains('\x1b'), "{call:?}");
    }
    assert!(!is_styled(&on_terminal(&command, &["replay", &capture, "--json"])));

    for call in [&["run", "--listen=127.0.0.1:0"][..], &["watch"]] {
        for (no_color, is_coloured) in [("", true), ("1", false)] {
            let terminal = Terminal::open();
            let _running = command
                .clone()
                .env("NO_COLOR", no_color)
                .spawn_rewired(call, |it| it.stdout(terminal.stream()).stderr(terminal.stream()));
            assert_eq!(is_styled(&terminal.wait_to_show("CRITICAL")), is_coloured, "{call:?}");
        }
    }
}

#[test]
fn a_long_listing_shows_progress_on_a_terminal_alone_and_then_erases_it() {
    let nomad = StandIn::healthy();
    nomad.add_broken_job("shop");
    nomad.put([("Node", objects::node("first"))]);
    let (tap, terminal, directory) = (Tap::before(&nomad.url()), Terminal::open(), scratch_dir());
    let command = WatchdogCommand::new(&tap.url()).env("TERM", "xterm");
    tap.hold(Held { path: Some("/v1/job/shop"), ..Held::default() });
    let (mut unseen, _output) = command.spawn(&["check", "--json"]);
    let (mut check, _output) =
        command.spawn_rewired(&["check", "--json"], |it| it.stderr(terminal.stream()));
    terminal.wait_to_show("listing the cluster for");
    terminal.wait_to_show(": 1 object");
    tap.hold(Held::default());

    for process in [&mut check, &mut unseen] {
        let Outcome { stdout, stderr, .. } = process.wait().expect_code(1);
        assert!(stdout.starts_with('{') && !(stdout + &stderr).contains(['\r', '\x1b']));
    }
    let shown = terminal.close();
    let (_, last) = shown.rsplit_once(ERASE_LINE).unwrap();
    assert!(last.contains("note:") && !last.contains("listing the cluster"), "{last:?}");

    let (terminal, file) = (Terminal::open(), directory.path().join("capture"));
    let call = ["record", file.to_str().unwrap()];
    let (mut record, _output) = command.spawn_rewired(&call, |it| it.stderr(terminal.stream()));
    terminal.wait_to_show("2 objects in 1 listing");
    record.signal(SIGINT);
    assert!(record.wait().expect_code(0).stdout.starts_with("Recorded "));
    assert!(terminal.close().ends_with(ERASE_LINE));
}

#[test]
fn a_long_replay_prints_its_findings_above_its_progress() {
    let (terminal, (input, mut feed)) = (Terminal::open(), io::pipe().unwrap());
    let command = StandIn::start().watchdog().env("TERM", "xterm").env("NO_COLOR", "1");
    let (mut replay, _output) = command.spawn_rewired(&["replay", "-"], |it| {
        it.stdin(input).stdout(terminal.stream()).stderr(terminal.stream())
    });
    terminal.wait_to_show("replaying for");
    feed.write_all(&fs::read(capture()).unwrap()).unwrap();
    drop(feed);
    replay.wait().expect_code(0);
    let shown = terminal.close();
    for line in ["WARNING unexpected_restart", "1 finding in"] {
        assert!(shown.contains(&format!("{ERASE_LINE}{line}")), "{shown:?}");
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly_and_keeps_its_verdict() {
    let ((_nomad, _watchdog, command), capture) = (troubled(), capture());
    let unread = |call: &[&str]| {
        let (_, closed) = io::pipe().unwrap();
        command.spawn_rewired(call, |it| it.stdout(closed))
    };
    for (call, code) in [
        (&["--help"][..], 0),
        (&["completions", "bash"], 0),
        (&["check"], 1),
        (&["doctor", "--config=/nonexistent"], 1),
        (&["explain", "shop"], 0),
        (&["watch"], 0),
        (&["record", "-"], 0),
        (&["replay", &capture], 0),
        (&["replay", &capture, "--json"], 0),
        (&["silence", "list"], 0),
        (&["remediation", "status"], 0),
    ] {
        let (mut process, _output) = unread(call);
        let said = process.wait().expect_code(code).stderr;
        assert!(said.lines().all(|line| line.starts_with("note:")), "{call:?}: {said}");
    }

    // A service that pages must outlive whatever collects its output.
    let (process, output) = unread(&["run", "--listen=127.0.0.1:0", "--log-format=json"]);
    let service = Watchdog::attach(Some(process), output);
    service.wait_for_finding("job_degraded/none_running");
    service.stop_with(SIGINT).expect_code(0);
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = StandIn::start().watchdog().run(&["completions", "bash"]).expect_code(0).stdout;
    let complete = |words: &str| {
        let ask = format!(
            r#"{script}
            COMP_WORDS=(nomad-watchdog {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            function=$(complete -p nomad-watchdog | sed 's/.*-F \([^ ]*\).*/\1/')
            "$function" nomad-watchdog "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo "${{COMPREPLY[@]}}""#
        );
        run(Command::new("bash").args(["-c", &ask])).stdout
    };
    assert_eq!(complete("rec"), "record\n");
    assert_eq!(complete("record --dur"), "--duration\n");
    assert_eq!(complete("silence add --comm"), "--comment\n");
}
