//! `scripts/find-nomad`, against a stand-in for HashiCorp's release site.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use axum::{Router, extract, http::StatusCode, routing::get};
use tempfile::TempDir;

use crate::support::{HttpServer, Outcome, repository, run, scratch_dir};

const VERSION: &str = "1.9.7";

#[test]
#[ignore = "needs curl, zip and unzip"]
fn a_release_is_fetched_once_and_then_taken_from_the_cache() {
    let machine = Machine::new();
    let found = machine.find_nomad(&[VERSION]).expect_code(0).stdout;
    let version = run(Command::new(found.trim_end()).arg("version")).stdout;
    assert_eq!(version, "Nomad v1.9.7\n");

    fs::remove_dir_all(machine.path("site")).unwrap();
    assert_eq!(machine.find_nomad(&[VERSION]).expect_code(0).stdout, found);
}

#[test]
#[ignore = "needs curl, zip and unzip"]
fn a_release_with_the_wrong_checksum_is_refused_and_not_kept() {
    let machine = Machine::new();
    machine.shell("for archive in site/*.zip; do echo tampered >> $archive; done");

    let outcome = machine.find_nomad(&[VERSION]).expect_code(1);

    assert!(outcome.stderr.contains("wrong checksum"), "{outcome:?}");
    assert_eq!(outcome.stdout, "");
    assert_eq!(fs::read_dir(machine.path("cache")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs curl, zip and unzip"]
fn a_nomad_on_path_is_used_only_if_its_version_suits() {
    let machine = Machine::new();
    let on_path = machine.path("bin/nomad");
    write_fake(&on_path, "Nomad", "1.10.2");
    let uses_path = |arguments| {
        Path::new(machine.find_nomad(arguments).expect_code(0).stdout.trim_end()) == on_path
    };

    assert!(uses_path(&["1.10.2"]));
    assert!(uses_path(&[VERSION, "1.7"]));
    assert!(!uses_path(&[VERSION]));
    assert!(!uses_path(&[VERSION, "1.11"]));
}

#[test]
#[ignore = "needs curl, zip and unzip"]
fn vault_and_consul_are_fetched_in_the_same_way_and_not_taken_for_nomad() {
    let machine = Machine::new();
    for (arguments, title) in [
        (&["--vault", VERSION][..], "Vault"),
        (&["--consul", VERSION], "Consul"),
        (&[VERSION], "Nomad"),
    ] {
        let found = machine.find_nomad(arguments).expect_code(0).stdout;
        let version = run(Command::new(found.trim_end()).arg("version")).stdout;
        assert_eq!(version, format!("{title} v{VERSION}\n"));
    }
}

/// A machine with neither Nomad nor conda, and a release site that has [`VERSION`].
struct Machine {
    site: HttpServer,
    directory: TempDir,
}

impl Machine {
    fn new() -> Self {
        let directory = scratch_dir();
        let files = directory.path().join("site");
        let serve = async move |extract::Path(name): extract::Path<String>| {
            fs::read(files.join(name)).map_err(|_| StatusCode::NOT_FOUND)
        };
        let site =
            HttpServer::start(Router::new().route(&format!("/{VERSION}/{{name}}"), get(serve)));
        let machine = Self { site, directory };

        write_fake(&machine.path("nomad"), "Nomad", VERSION);
        write_fake(&machine.path("vault"), "Vault", VERSION);
        write_fake(&machine.path("consul"), "Consul", VERSION);
        machine.shell(
            r#"
            mkdir bin site
            for tool in awk bash chmod curl dirname ln mkdir mktemp rm sed sha256sum shasum sort tr uname unzip; do
              if found=$(command -v $tool); then ln -s "$found" bin/; fi
            done
            cd site
            for platform in linux_amd64 linux_arm64 darwin_amd64 darwin_arm64; do
              zip -qj nomad_${VERSION}_$platform.zip ../nomad
              zip -qj vault_${VERSION}_$platform.zip ../vault
              zip -qj consul_${VERSION}_$platform.zip ../consul
            done
            (sha256sum *.zip || shasum -a 256 *.zip) > nomad_${VERSION}_SHA256SUMS
            cp nomad_${VERSION}_SHA256SUMS vault_${VERSION}_SHA256SUMS
            cp nomad_${VERSION}_SHA256SUMS consul_${VERSION}_SHA256SUMS
            "#,
        );
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn shell(&self, script: &str) {
        run(Command::new("sh")
            .args(["-ec", script])
            .env("VERSION", VERSION)
            .current_dir(&self.directory))
        .expect_code(0);
    }

    fn find_nomad(&self, arguments: &[&str]) -> Outcome {
        run(Command::new(repository().join("scripts/find-nomad"))
            .args(arguments)
            .env_clear()
            .env("PATH", self.path("bin"))
            .env("FIND_NOMAD_CACHE", self.path("cache"))
            .env("FIND_NOMAD_RELEASES", self.site.url()))
    }
}

fn write_fake(path: &Path, title: &str, version: &str) {
    fs::write(path, format!("#!/bin/sh\necho '{title} v{version}'\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}
