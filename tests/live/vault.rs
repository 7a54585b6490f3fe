//! Tasks that take their secrets from a real Vault.

use crate::support::{Cluster, Job, LATEST, Vault};

#[test]
#[ignore = "needs Nomad and Vault"]
fn restarting_a_client_is_blamed_for_re_rendering_a_dynamic_secret_and_a_new_token_is_routine() {
    let vault = Vault::start();
    let mut nomad = Cluster::builder(LATEST).vault(&vault).start();
    vault.serve(&nomad);
    let certified = |id| Job::from_file("certified", id).with("id", id);
    nomad.launch(&certified("shop"), 1);
    nomad.launch(&certified("static").with("template", "unchanging"), 1);
    let watchdog = nomad.watchdog().config("thresholds.event_quiet = '10s'").watch();

    nomad.clients[0].restart();
    let [finding] = watchdog.wait_for_exactly(["unexpected_restart/template/agent_restart shop"]);
    assert_eq!(finding.subject(), "default/shop/web/app");
    assert_eq!(finding.severity, "warning");
    assert_eq!(finding.node.as_deref(), Some("client-0"));

    let brief = certified("brief").with("template", "unchanging").with("role", "brief");
    nomad.submit(&brief);
    let finding = watchdog.wait_for_finding("unexpected_restart/vault");
    assert_eq!(
        (finding.subject().as_str(), finding.severity.as_str()),
        ("default/brief/web/app", "info")
    );

    nomad.stop(&brief);
    watchdog.wait_for_exactly([]);
    watchdog.expect_never_reported(&["static", "client-0"]);
}
