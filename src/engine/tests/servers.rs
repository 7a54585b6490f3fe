use super::world::*;
use crate::model::*;

const STALLED: &str = "cluster_at_risk/scheduler_stalled";

impl World {
    pub fn servers(&mut self, healthy: u32, unhealthy: &[&str], failure_tolerance: u32) {
        let server = |name: &&str| UnhealthyServer {
            name: (*name).into(),
            is_alive: false,
            unhealthy_at: None,
        };
        let unhealthy = unhealthy.iter().map(server).collect();
        let report =
            ServersReport { healthy, unhealthy, failure_tolerance, is_broker_paused: false };
        self.tell(vec![Observation::Servers(report)]);
    }
}

#[test]
fn a_lost_server_is_reported_by_what_margin_is_left() {
    for (total, reason) in [(3, "no_failure_tolerance"), (5, "server_unhealthy")] {
        let (mut world, label) = (World::new(), format!("cluster_at_risk/{reason}"));
        world.servers(total - 1, &["s1"], total / 2 - 1);
        let finding = world.assert_fires_after(MINUTE * 2, &label);
        assert!(finding.summary.starts_with("server s1 is gone"), "{}", finding.summary);
        world.hand_over();
        world.list();
        let why = Unread::Failed("no leader".into());
        world.tell(vec![Observation::Unread { source: Source::Servers, why }]);
        world.wait(HOUR);
        world.servers(total, &[], total / 2);
        assert_eq!(world.take_endings(), [format!("{label} recovered")]);
        assert_eq!(world.said.len(), 0);
    }
}

#[test]
fn a_lone_server_is_at_risk_only_if_it_had_peers() {
    let mut world = World::new();
    world.servers(1, &[], 0);
    world.wait(DAY);
    world.servers(3, &[], 1);
    world.hand_over();
    world.list();
    world.servers(1, &[], 0);
    world.assert_fires_after(MINUTE * 2, "cluster_at_risk/no_failure_tolerance");
}

#[test]
fn a_rolling_restart_does_not_add_up() {
    let mut world = World::new();
    for server in ["s0", "s1", "s2"] {
        world.servers(2, &[server], 0);
        world.wait(SECOND * 100);
    }
    assert_eq!(world.said.len(), 0);
}

#[test]
fn a_token_without_operator_read_is_said_to_leave_the_servers_unjudged() {
    let mut world = World::new();
    world.servers(2, &["s1"], 0);
    world.wait(MINUTE * 3);
    let why = Unread::Forbidden("the token lacks operator:read".into());
    world.tell(vec![Observation::Unread { source: Source::Servers, why }]);
    world.wait(SECOND * 20);
    assert_eq!(world.take_endings(), ["cluster_at_risk/no_failure_tolerance unwatched"]);
    assert!(world.harness.view().unjudged()[0].detail.ends_with("operator:read"));
}

#[test]
fn a_token_that_loses_everything_ends_nothing_whichever_read_is_refused_first() {
    let mut world = World::new();
    world.servers(2, &["s1"], 0);
    world.wait(MINUTE * 3);
    let why = Unread::Forbidden("the token is unknown".into());
    world.tell(vec![Observation::Unread { source: Source::Servers, why }]);
    world.wait(SECOND * 10);
    world.go_blind();
    world.wait(HOUR);
    assert_eq!(world.take_endings(), NOTHING);
}

#[test]
fn an_update_that_is_never_evaluated_is_critical() {
    let mut world = World::new();
    world.service("shop", 1);
    let queued = world.enqueue("shop");
    assert_eq!(world.assert_fires_after(MINUTE * 2, STALLED).severity, Severity::Critical);
    world.serve(queued);
    assert_eq!(world.take_endings(), [format!("{STALLED} recovered")]);
}

#[test]
fn a_stalled_scheduler_leads_the_jobs_that_wait_from_the_first_page_on() {
    let mut world = World::routed([route("chat")]);
    for job in ["a", "b"] {
        world.register(job, JobKind::Service, 1);
        world.enqueue(job);
        world.wait(SECOND * 20);
    }
    world.wait(MINUTE * 10);
    assert_eq!(world.incidents(), [STALLED]);
    assert!(world.take_sent().iter().all(|it| it.ends_with(STALLED)));
    let job = world.finding(Rule::JobDegraded);
    assert!(job.summary.contains("waited for a scheduler") && !job.steps.0.iter().any(Step::mends));
}

#[test]
fn a_scheduler_that_is_only_behind_is_not_stalled_and_a_deleted_evaluation_waits_no_more() {
    let mut world = World::new();
    world.service("last", 1);
    world.service("other", 1);
    world.enqueue("last");
    for _ in 0..10 {
        world.wait(MINUTE);
        let queued = world.enqueue("other");
        world.serve(queued);
    }
    world.list();
    world.wait(HOUR);
    assert_eq!(world.said.len(), 0);
}

#[test]
fn a_cluster_that_is_rebuilt_with_one_server_has_not_recovered() {
    let mut world = World::routed([route("chat")]);
    world.servers(2, &["s1"], 0);
    world.wait(MINUTE * 3);
    world.go_blind();
    world.wait(HOUR * 2);
    world.servers(1, &[], 0);
    world.list();
    world.wait(MINUTE * 5);
    world.said.retain(|it| it.rule == Rule::ClusterAtRisk);
    world.assert_no_recovery();
}
