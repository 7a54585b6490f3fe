//! `scripts/release`, on the library under test. An optimised build would take ten minutes.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::{
    Cluster, Docker, Job, LATEST, NameServer, WATCHDOG_BINARY, Webhook, repository, run,
    scratch_dir,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Does the last link with the script's flags. Cargo would replace the binary under test.
fn link_statically(directory: &Path) -> PathBuf {
    let dependencies = Path::new(WATCHDOG_BINARY).with_file_name("deps");
    let is_library = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.starts_with("libnomad_watchdog-") && name.ends_with(".rlib")
    };
    let files = fs::read_dir(&dependencies).unwrap().map(|entry| entry.unwrap().path());
    let library = files.filter(is_library).max_by_key(|it| it.metadata().unwrap().modified().ok());
    let binary = directory.join("static");
    let mut rustc = Command::new("rustc");
    rustc
        .current_dir(repository())
        .args(["--edition=2024", "src/main.rs", "@scripts/lib/static-glibc.flags"])
        .arg("-Cstrip=symbols")
        .arg(format!("--extern=nomad_watchdog={}", library.unwrap().display()))
        .arg(format!("-Ldependency={}", dependencies.display()));
    run(rustc.arg("-o").arg(&binary)).expect_code(0);
    binary
}

fn release() -> Command {
    Command::new(repository().join("scripts/release"))
}

fn shell(directory: &Path, script: &str) -> String {
    run(Command::new("sh").current_dir(directory).args(["-ec", script])).expect_code(0).stdout
}

#[test]
#[ignore = "needs Nomad and Docker"]
fn the_docker_image_runs_the_job_unprivileged_resolves_names_and_verifies_tls() {
    let (docker, directory) = (Docker::start(), scratch_dir());
    let out = directory.path().join("release files");
    let mut release = release();
    docker.direct(release.arg("--binary").arg(link_statically(directory.path())));
    let made = run(release.arg("--out").arg(&out)).expect_code(0).stdout;

    let name = format!("nomad-watchdog-{VERSION}-{}-unknown-linux-gnu", std::env::consts::ARCH);
    assert_eq!(made.lines().count(), 4, "{made}");
    assert_eq!(shell(&out, "sha256sum --check *.sha256").matches(": OK").count(), 2);
    let version = shell(&out, &format!("tar -xzf {name}.tar.gz; ./nomad-watchdog --version"));
    assert_eq!(version.trim(), format!("nomad-watchdog {VERSION}"));
    assert_eq!(shell(&out, "grep -l silence completions/*").lines().count(), 3);
    let image = format!("nomad-watchdog:{VERSION}");
    docker.cli(&["rmi", &image]);
    docker.cli(&["load", "--input", out.join(name + ".image.tar.gz").to_str().unwrap()]);

    let nomad = Cluster::builder(LATEST).docker(&docker).acls().tls().start();
    let webhook = Webhook::start();
    nomad.attach_policy("read");
    nomad.attach_policy("election");
    let by_name = webhook.receiver_config().replace("127.0.0.1", "localhost");
    nomad.configure_job(&format!("thresholds.job_down = '1s'\n{by_name}"), &[]);
    nomad.submit(&Job::scripted("shop").with("rack", "missing"));
    nomad.install(&Job::shipped("system").with("driver", "docker").with("image", &image));
    webhook.wait_to_hear("opened shop");
    let processes = docker.cli(&["top", &docker.containers()[0], "-o", "uid,pid"]);
    assert_eq!(processes.split_whitespace().nth(2), Some("65532"), "{processes}");

    let (names, etc) = (NameServer::start(), directory.path().join("etc"));
    fs::create_dir(&etc).unwrap();
    let certificates = nomad.certificates.as_ref().unwrap();
    let mut options = vec!["--rm".to_owned(), "--network=host".to_owned()];
    for (file, content) in [
        ("resolv.conf", format!("nameserver {}\n", names.address).into_bytes()),
        // As on a machine whose modules the binary must not load.
        ("nsswitch.conf", b"hosts: resolve [!UNAVAIL=return] myhostname\n".to_vec()),
        ("ca.pem", fs::read(&certificates.ca).unwrap()),
        ("cert.pem", fs::read(&certificates.cli_cert).unwrap()),
        ("key.pem", fs::read(&certificates.cli_key).unwrap()),
    ] {
        fs::write(etc.join(file), content).unwrap();
        fs::set_permissions(etc.join(file), fs::Permissions::from_mode(0o644)).unwrap();
        options.push(format!("--volume={}:/etc/{file}:ro", etc.join(file).display()));
    }
    let doctor = |host: &str, variable: &str| {
        let mut command = docker.client();
        command.arg("run").args(&options).args(["--env=NOMAD_TOKEN", "--env", variable, &image]);
        command.env("NOMAD_TOKEN", nomad.api.token.as_ref().unwrap());
        command.args(["doctor", "--client-cert=/etc/cert.pem", "--client-key=/etc/key.pem"]);
        run(command.arg("--address").arg(nomad.url().replace("127.0.0.1", host)))
    };
    let trusting = "SSL_CERT_FILE=/etc/ca.pem";
    // `doctor` also writes to the state directory.
    doctor("server.global.nomad", trusting).expect_code(0);
    let said = doctor("other.global.nomad", trusting).expect_code(1).stdout;
    assert!(said.contains("not valid for name"), "{said}");
    // The image has no file of roots, so it is the bundled ones that refuse.
    let said = doctor("server.global.nomad", "NO_COLOR=1").expect_code(1).stdout;
    assert!(said.contains("UnknownIssuer"), "{said}");
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_is_released_that_would_not_run() {
    let out = scratch_dir();
    let other = if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86_64" };
    for (arguments, cause) in [
        (["--binary", WATCHDOG_BINARY].as_slice(), "is not static"),
        (&["--binary", WATCHDOG_BINARY, &format!("{other}-unknown-linux-gnu")], "not built for"),
        (&["--binary", file!()], "not a Linux program"),
        (&["x86_64-pc-windows-msvc"], "cannot release for"),
    ] {
        let mut release = release();
        release.current_dir(repository()).arg("--no-image").arg("--out").arg(out.path());
        let said = run(release.args(arguments)).expect_code(1).stderr;
        assert!(said.contains(cause), "{said}");
    }
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 0);
}
