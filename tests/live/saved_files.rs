//! Configuration files, token files and addresses as people save and type them.

use std::fs;

use crate::support::{StandIn, WatchdogCommand, scratch_dir};

/// As `>` in Windows PowerShell writes it.
fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// The same text as different editors and shells leave it.
fn forms(text: &str) -> [Vec<u8>; 6] {
    [
        text.into(),
        format!("{text}\n").into(),
        format!("{text}\n").replace('\n', "\r\n").into(),
        format!("\u{feff}{text}\r\n").into(),
        format!("\n\n{text}\n \n").replace('\n', " \n\n").into(),
        utf16(&format!("{text}\n").replace('\n', "\r\n")),
    ]
}

#[test]
fn a_configuration_and_its_token_file_read_the_same_however_they_were_saved() {
    let directory = scratch_dir();
    let (config, token) = (directory.path().join("watchdog.toml"), directory.path().join("token"));
    let toml = format!("[nomad]\ntoken_file = {token:?}\n[rules]\njob_degraded = 'info'");
    for (toml, secret) in forms(&toml).into_iter().zip(forms("the-token")) {
        fs::write(&config, &toml).unwrap();
        fs::write(&token, secret).unwrap();
        let nomad = StandIn::healthy();
        nomad.add_broken_job("shop");
        let findings = nomad.watchdog().flag("--config", &config).check_findings();
        assert_eq!(findings[0].severity, "info", "{}", toml.escape_ascii());
        assert!(nomad.requests().iter().all(|it| it.headers["X-Nomad-Token"] == "the-token"));
    }
}

#[test]
fn a_file_that_cannot_be_understood_is_refused_with_the_cause() {
    let (nomad, directory) = (StandIn::healthy(), scratch_dir());
    let cut_in_a_character = |text: &str| [utf16(text), vec![b'x']].concat();
    let file = directory.path().join("file");
    for (flag, bytes, cause) in [
        ("--config", b"cluster = 'K\xf6ln'".into(), "is not UTF-8 text; save it as UTF-8"),
        ("--config", cut_in_a_character("cluster = 'east'"), "is not UTF-16LE text"),
        ("--config", utf16("[thresholds]\r\njob_down = '1"), "line 2, key job_down"),
        ("--config", "[thresholds]\r\njob_down = '1".into(), "line 2, key job_down"),
        ("--token-file", b"t\xf6ken".into(), "is not UTF-8 text"),
        ("--token-file", cut_in_a_character("token"), "is not UTF-16LE text"),
        ("--token-file", "\r\n".into(), "is empty"),
        ("--token-file", "Accessor ID = a\nSecret ID = b\n".into(), "not one line"),
    ] {
        fs::write(&file, bytes).unwrap();
        let said = nomad.watchdog().flag(flag, &file).check().expect_code(2).stderr;
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn an_address_can_have_a_trailing_slash_or_a_path_prefix() {
    for (ending, prefix) in
        [("/", ""), ("/\r\n", ""), ("/a/nomad", "/a/nomad"), ("/nomad/", "/nomad")]
    {
        let nomad = StandIn::healthy();
        nomad.add_broken_job("shop");
        let command = WatchdogCommand::new(&(nomad.url() + ending));
        let watchdog = command.watch();
        let link = watchdog.wait_for_finding("job_degraded/none_running").url.unwrap();
        assert!(link.starts_with(&format!("{}{prefix}/ui/jobs/shop", nomad.url())), "{link}");
        for request in nomad.requests() {
            assert!(request.uri.path().starts_with(&format!("{prefix}/v1/")), "{}", request.uri);
        }
        command.flag("--url", watchdog.url() + "/").run(&["explain", "shop"]).expect_code(0);
    }
}
