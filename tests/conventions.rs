//! What has to be said twice is said alike.

use std::path::Path;
use std::{env, fs};

/// Each is meant to be copied alone, so neither can include the other.
#[test]
fn the_service_job_is_the_system_job_with_other_defaults() {
    let deploy = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy");
    let mut current = fs::read_to_string(deploy.join("system.nomad.hcl")).unwrap();
    for (system, service) in [("system", "service"), ("all", "")] {
        let [system, service] = [system, service].map(|it| format!("default     = {it:?}"));
        assert_eq!(current.matches(&system).count(), 1, "{system}");
        current = current.replace(&system, &service);
    }
    let path = deploy.join("service.nomad.hcl");
    if env::var_os("WRITE_SERVICE_JOB").is_some() {
        fs::write(&path, &current).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == current;
    assert!(is_current, "edit system.nomad.hcl, and run this test with WRITE_SERVICE_JOB=1");
}
