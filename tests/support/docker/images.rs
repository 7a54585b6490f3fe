//! Images made from files on this machine, so that none is pulled.

use std::{
    fs,
    os::unix::fs::{chown, symlink},
    path::Path,
};

use super::Docker;
use crate::support::{WATCHDOG_BINARY, process::isolated, repository, run, scratch_dir};

/// The instructions that say how an image runs, and not what is in it.
const SETTINGS: [&str; 6] = ["USER ", "WORKDIR ", "ENV ", "EXPOSE ", "ENTRYPOINT ", "CMD "];
const WATCHDOG_USER: Option<u32> = Some(65532);

impl Docker {
    /// Makes `nomad-watchdog:local` from the binary under test and its libraries, with the
    /// settings of the last stage of `deploy/Dockerfile`. That is quicker than `scripts/release`.
    pub fn import_watchdog(&self) {
        let root = scratch_dir();
        copy_into(root.path(), WATCHDOG_BINARY, "/usr/local/bin/nomad-watchdog");
        let libraries = run(isolated("ldd").arg(WATCHDOG_BINARY)).expect_code(0).stdout;
        for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
            copy_into(root.path(), library, library);
        }
        let state = root.path().join("var/lib/nomad-watchdog");
        fs::create_dir_all(&state).unwrap();
        chown(state, WATCHDOG_USER, WATCHDOG_USER).unwrap();

        let dockerfile = fs::read_to_string(repository().join("deploy/Dockerfile")).unwrap();
        let last_stage = dockerfile.rsplit("\nFROM ").next().unwrap();
        let is_setting = |line: &&str| SETTINGS.iter().any(|start| line.starts_with(start));
        let settings: Vec<_> = last_stage.lines().filter(is_setting).collect();
        self.import(root.path(), "nomad-watchdog:local", &settings);
    }

    pub(super) fn import_busybox(&self) {
        let root = scratch_dir();
        let busybox = self.programs.join("busybox");
        copy_into(root.path(), &busybox, "/bin/busybox");
        let applets = run(isolated(&busybox).arg("--list")).expect_code(0).stdout;
        for applet in applets.lines().filter(|&applet| applet != "busybox") {
            symlink("busybox", root.path().join("bin").join(applet)).unwrap();
        }
        self.import(root.path(), "box:1", &[]);
    }

    /// `instructions` are lines of a Dockerfile.
    fn import(&self, root: &Path, name: &str, instructions: &[&str]) {
        let archive = self.path("image.tar");
        // Any user may read it, whatever the umask here.
        let mut tar = isolated("tar");
        run(tar.args(["--mode=go+rX", "-cf"]).arg(&archive).arg("-C").arg(root).arg("."))
            .expect_code(0);
        let changes = instructions.iter().flat_map(|line| ["--change", line]);
        run(self.client().arg("import").args(changes).arg(&archive).arg(name)).expect_code(0);
    }
}

fn copy_into(root: &Path, file: impl AsRef<Path>, destination: &str) {
    let destination = root.join(destination.trim_start_matches('/'));
    fs::create_dir_all(destination.parent().unwrap()).unwrap();
    fs::copy(file, destination).unwrap();
}
