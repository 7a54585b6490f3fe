//! A certificate for the watchdog's listener.

use std::{path::Path, process::Command};

use tempfile::TempDir;

use super::{run, scratch_dir};

/// Writes a new `cert.pem`, which is its own CA, and `key.pem`.
pub fn certify(directory: &Path, name: &str) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
        -subj /CN=test -keyout key.pem -out cert.pem -addext basicConstraints=CA:FALSE -addext";
    let mut openssl = Command::new("openssl");
    openssl.current_dir(directory).args(request.split_whitespace());
    run(openssl.arg(format!("subjectAltName={name}"))).expect_code(0);
}

/// The directory of such a pair, and the settings that serve it.
pub fn certified(name: &str) -> (TempDir, String) {
    let directory = scratch_dir();
    certify(directory.path(), name);
    let [cert, key] = ["cert.pem", "key.pem"].map(|file| directory.path().join(file));
    (directory, format!("api.tls_cert = {cert:?}\napi.tls_key = {key:?}"))
}
