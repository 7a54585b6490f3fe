//! Stopping the service.

use nix::sys::signal::Signal;

use crate::support::{Cluster, LATEST};

#[test]
#[ignore = "needs Nomad"]
fn sigint_and_sigterm_exit_cleanly_whether_or_not_nomad_is_up() {
    const SIGNALS: [Signal; 2] = [Signal::SIGINT, Signal::SIGTERM];
    let mut nomad = Cluster::builder(LATEST).without_clients().start();
    for signal in SIGNALS {
        nomad.watchdog().watch().stop_with(signal).expect_code(0);
    }

    nomad.servers[0].kill();
    for signal in SIGNALS {
        let watchdog = nomad.watchdog().start();
        watchdog.wait_for_blindness("");
        watchdog.stop_with(signal).expect_code(0);
    }
}
