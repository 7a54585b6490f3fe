//! Receivers that fail and a process that is killed, at random. Nothing owed is lost, no
//! resolution overtakes its trigger, and the open pages are those of the jobs that are down.
//! With people who answer, nobody is reminded of what is in hand or left unaware that it got worse.

mod checks;

use std::collections::{BTreeMap, BTreeSet};

use super::seeds::for_each_seed;
use super::world::*;
use crate::engine::{DeliveryOutcome, Matchers, ReceiverClass, Route, Selectors};
use crate::model::*;

const JOBS: usize = 8;
const NODES: [&str; 2] = ["node-a", "node-b"];
const PAGERS: [&str; 3] = ["oncall", "limited", "team"];
/// Each hour begins with a window of this many minutes for the first three jobs.
const WINDOW: u32 = 12;

/// A receiver that, like PagerDuty, keeps alerts open by key.
#[derive(Default)]
struct Pager {
    open: BTreeMap<Name, Finding>,
    ever_opened: BTreeSet<Name>,
    jobs_named: BTreeSet<Name>,
    heard_at: Time,
    /// By key, who it was told has each.
    acknowledged: BTreeMap<Name, String>,
    /// By key, the messages that have come since it was opened.
    messages: BTreeMap<Name, Vec<String>>,
}

struct Simulation {
    world: World,
    random: fastrand::Rng,
    pagers: BTreeMap<Name, Pager>,
    in_flight: Vec<(Name, Message)>,
    /// Messages whose delivery waits for the save of that number, and those on disk.
    delivered: Vec<(u64, String)>,
    recorded: BTreeSet<String>,
    /// Jobs with a finding that a saved ledger held, each with its incident.
    owed: BTreeSet<(Name, Name)>,
    /// When each job came back.
    ran_at: BTreeMap<Name, Vec<Time>>,
    has_silences: bool,
    /// There are acknowledgements, later starts and windows.
    has_answers: bool,
    /// The jobs that were down when someone took their incident on.
    taken_on: BTreeSet<Name>,
    /// Printed on failure.
    story: Vec<String>,
}

impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.story.join("\n"));
        }
    }
}

impl Simulation {
    fn save(&mut self) {
        self.world.ledger();
        self.recorded.extend(self.delivered.drain(..).map(|(_, id)| id));
        self.owed.extend(self.jobs_in_incidents());
    }

    fn jobs_in_incidents(&self) -> BTreeSet<(Name, Name)> {
        let findings = self.world.harness.view().finding_data();
        findings.filter_map(|it| Some((it.job.clone()?, it.incident_id.clone()?))).collect()
    }

    /// A receiver that was down hears of an open incident as it stands, without those that left it.
    fn forget_former_members(&mut self) {
        let (members, view) = (self.jobs_in_incidents(), self.world.harness.view());
        let goes_on = |id| view.finding_data().any(|it| it.incident_id.as_ref() == Some(&id));
        self.owed.retain(|it| members.contains(it) || !goes_on(it.1.clone()));
    }

    fn start_deliveries(&mut self) {
        self.in_flight.extend(std::iter::from_fn(|| self.world.harness.poll_delivery()));
    }

    fn arrive(&mut self, (receiver, message): &(Name, Message)) -> String {
        let Message::Incidents { id, notifications } = message else {
            panic!("no route takes changes")
        };
        let id = format!("{receiver} {id}");
        assert!(!self.recorded.contains(&id), "repeated what was recorded as delivered");
        let pager = self.pagers.entry(receiver.clone()).or_default();
        pager.heard_at = self.world.now;
        for notification @ Notification { incident, finding, kind, .. } in notifications {
            let (now, summary) = (self.world.now, &finding.summary);
            self.story.push(format!("{now} {receiver} {incident} {kind:?}: {summary}"));
            let was_acknowledged = pager.acknowledged.contains_key(incident);
            match (kind, &finding.acknowledged_by) {
                // As PagerDuty does. A silence can stop a trigger that may not have arrived.
                (NotificationKind::Acknowledged, _)
                    if self.has_silences
                        && PAGERS.contains(&&**receiver)
                        && !pager.open.contains_key(incident) =>
                {
                    continue;
                }
                (NotificationKind::Acknowledged, by) => {
                    assert!(
                        pager.open.contains_key(incident),
                        "{receiver} does not know {finding:?}"
                    );
                    pager.acknowledged.insert(incident.clone(), by.clone().unwrap());
                    continue;
                }
                (NotificationKind::Reminder, by) => {
                    assert!(!was_acknowledged && by.is_none(), "a reminder of what is in hand")
                }
                (NotificationKind::Resolved, _) => _ = pager.acknowledged.remove(incident),
                (_, None) if was_acknowledged => {
                    assert!(notification.ends_acknowledgement(), "{receiver} would not ring again");
                    pager.acknowledged.remove(incident);
                }
                _ => {}
            }
            if finding.is_firing() {
                pager.open.insert(incident.clone(), finding.clone());
                pager.ever_opened.insert(incident.clone());
                pager.messages.entry(incident.clone()).or_default().push(id.clone());
                let text = format!("{} {}", finding.summary, finding.evidence.join(" "));
                pager.jobs_named.extend(
                    self.world
                        .jobs
                        .keys()
                        .filter(|job| {
                            text.contains(&***job)
                                || (&*finding.rule == "digest" && text.ends_with(" more"))
                        })
                        .cloned(),
                );
            } else {
                // A silence can stop a trigger that may have arrived.
                assert!(
                    pager.ever_opened.contains(incident) || self.has_silences,
                    "a resolution overtook its trigger"
                );
                let was_down = pager.open.get(incident).filter(|it| &*it.reason == "none_running");
                if let Some(job) = was_down
                    .and_then(|it| it.job.as_ref())
                    .filter(|_| finding.resolution == Some(Resolution::Recovered))
                {
                    let span = was_down.unwrap().started_at..=finding.resolved_at.unwrap() + SECOND;
                    assert!(
                        self.ran_at[job].iter().any(|at| span.contains(at)),
                        "a false all-clear: {finding:?}"
                    );
                }
                pager.open.remove(incident);
                pager.messages.remove(incident);
            }
        }
        id
    }

    fn finish_delivery(&mut self, is_reliable: bool) {
        let delivery = self.in_flight.swap_remove(self.random.usize(..self.in_flight.len()));
        let failed = DeliveryOutcome::Failed {
            cause: "down".into(),
            retry_after: SECOND * self.random.u32(1..200),
        };
        let outcome = match if is_reliable { 9 } else { self.random.u8(..4) } {
            0 => failed,
            // It arrived, and the answer did not.
            1 => {
                self.arrive(&delivery);
                failed
            }
            _ => {
                let id = self.arrive(&delivery);
                self.delivered.push((self.world.harness.engine.saves.next(), id));
                DeliveryOutcome::Delivered { reference: None }
            }
        };
        self.world.harness.handle_delivery(self.world.now, &delivery.0, outcome);
    }

    fn kill(&mut self) {
        for delivery in std::mem::take(&mut self.in_flight) {
            if self.random.bool() {
                self.arrive(&delivery);
            }
        }
        self.story.push(format!("{} the process is killed", self.world.now));
        let harness = &self.world.harness;
        let saved = self.delivered.drain(..).filter(|(it, _)| harness.engine.saves.has_saved(*it));
        self.recorded.extend(saved.map(|(_, id)| id));
        let findings = harness.on_disk.reader().all::<serde_json::Value>(Table::Finding);
        self.owed.extend(findings.iter().filter_map(|(_, it)| {
            let [job, incident] = ["job", "incident_id"].map(|key| it["finding"][key].as_str());
            Some((job?.into(), incident?.into()))
        }));
        self.world.now = self.world.now + SECOND * self.random.u32(..120);
        self.world.resume_from(&serde_json::to_string(&self.world.harness.on_disk).unwrap());
    }

    fn change_cluster(&mut self) {
        let job = format!("job-{}", self.random.usize(..JOBS));
        let mut allocations = self.world.allocations.values().map(|(_, it)| it);
        match allocations
            .find(|it| *it.job.id == job && it.status == ClientStatus::Running)
            .map(|it| it.id.clone())
        {
            Some(id) if self.random.bool() => {
                self.world.allocation(&id, |it| it.status = ClientStatus::Complete)
            }
            Some(id) => self.world.crash(&id),
            None => {
                let node = NODES[self.random.usize(..NODES.len())];
                self.world.regain_node(node);
                self.world.run(&job, 0, node);
                self.ran_at.entry(job.into()).or_default().push(self.world.now);
            }
        }
    }

    fn silence(&mut self) {
        let job = Some(format!("job-{}", self.random.usize(..JOBS)).as_str().into());
        let ends = Command::EndSilence("s1".into());
        self.world.harness.command(ends);
        let delay = if self.has_answers { self.random.u32(..300).saturating_sub(100) } else { 0 };
        self.world.silence_from(
            self.world.now + SECOND * delay,
            Matchers { job, ..Matchers::default() },
            SECOND * self.random.u32(1..180),
        );
    }

    /// By an ID from the page, or by a key from a message.
    fn answer(&mut self, step: usize) {
        let findings = self.world.harness.view().findings();
        let keys = self.pagers.values().flat_map(|it| it.open.keys()).map(|it| it.to_string());
        let ids = Vec::from_iter(findings.iter().map(|it| it.id.to_string()).chain(keys));
        let Some(id) = self.random.choice(ids) else { return };
        if self.random.u8(..5) == 0 {
            return self.world.withdraw(&id);
        }
        let incidents = self.world.harness.view().incidents_named(&id);
        let named = findings
            .iter()
            .filter(|it| it.incident_id.as_ref().is_some_and(|it| incidents.contains(it)));
        self.taken_on.extend(
            named.filter(|it| &*it.reason == "none_running").filter_map(|it| it.job.clone()),
        );
        self.world.acknowledge(&id, &format!("person-{step}"));
    }

    /// For the whole of the last half minute.
    fn is_in_window(&self) -> bool {
        let second = self.world.now.unix_seconds() as u64 % 3600;
        self.has_answers && (31..u64::from(WINDOW) * 60).contains(&second)
    }

    fn down(&self) -> BTreeSet<Name> {
        let running =
            self.world.allocations.values().filter(|(_, it)| it.status == ClientStatus::Running);
        let running = BTreeSet::from_iter(running.map(|(_, it)| &it.job.id));
        self.world.jobs.keys().filter(|job| !running.contains(job)).cloned().collect()
    }

    fn settle(&mut self, minutes: u32) {
        self.world.list();
        let (mut left, mut is_caught_up) = (minutes * 2, false);
        while left > 0 {
            self.save();
            self.world.wait(MINUTE / 2);
            let is_silenced = self.has_answers && self.world.harness.view().snapshot().silences > 0;
            left = if is_silenced { minutes * 2 } else { left - 1 };
            self.start_deliveries();
            while !self.in_flight.is_empty() {
                for (_, message) in
                    self.in_flight.iter().filter(|_| is_caught_up && self.is_in_window())
                {
                    let Message::Incidents { notifications, .. } = message else { continue };
                    // What ended before the window is still owed.
                    let is_open = |sent: &Finding| {
                        self.world
                            .harness
                            .view()
                            .finding_data()
                            .any(|it| it.id == sent.id && it.incident_id == sent.incident_id)
                    };
                    let is_held = |it: &&Notification| {
                        it.kind == NotificationKind::Opened
                            && is_open(&it.finding)
                            && it.finding.job.as_deref().is_some_and(|job| job < "job-3")
                    };
                    assert!(
                        !notifications.iter().any(|it| is_held(&it)),
                        "sent in a window: {notifications:?}"
                    );
                }
                self.finish_delivery(true);
                self.start_deliveries();
            }
            is_caught_up = true;
        }
    }
}

#[test]
fn nothing_owed_is_lost_and_no_resolution_overtakes_its_trigger() {
    for_each_seed(
        (0..15).chain([
            122, 2404, 7_000_055, 9_000_040, 9_000_053, 11_000_113, 31_000_282, 71_000_231,
            73_000_854, 75_000_497, 75_000_654, 98_018_057,
        ]),
        |seed| simulate(seed, false),
    );
}

#[test]
fn acknowledgements_and_windows_lose_no_worsening_and_no_finding() {
    for_each_seed(
        (0..6).chain([9, 52_000_252, 63_000_063, 74_000_461, 76_000_810, 82_000_300, 98_018_122]),
        |seed| simulate(seed, true),
    );
}

fn simulate(seed: u64, has_answers: bool) {
    let oncall = |name| Route {
        class: ReceiverClass::Pager,
        min_severity: Severity::Critical,
        group_wait: SECOND * 10,
        ..route(name)
    };
    let routes = [
        route("pager"),
        Route { batch_size: 16, repeat_interval: Some(MINUTE * 7), ..route("hook") },
        Route { rate_limit: Some(1), ..route("chat") },
        oncall("oncall"),
        Route { rate_limit: Some(2), ..oncall("limited") },
        Route {
            selectors: Selectors {
                job: serde_json::from_str(r#"["job-0", "job-1"]"#).unwrap(),
                ..Selectors::default()
            },
            ..oncall("team")
        },
    ];
    let mut hourly = maintenance("0 * * * *", "Europe/Berlin", MINUTE * WINDOW, "*");
    hourly.matchers.job = serde_json::from_str(r#"["job-0", "job-1", "job-2"]"#).unwrap();
    let mut world = World::with(crate::engine::Settings {
        maintenance: Vec::from_iter(has_answers.then_some(hourly)),
        routes: routes.into(),
        ..tuned("thresholds.restart_storm_jobs = 3\nrules.watchdog_impaired = 'off'")
    });
    world.add_node(NODES[1]);
    world.delivers = false;
    (0..JOBS).for_each(|number| _ = world.service(&format!("job-{number}"), 1));
    world.ledger();
    let random = fastrand::Rng::with_seed(seed);
    let pagers = world.settings().routes.into_iter().map(|it| (it.key, Pager::default())).collect();
    let (in_flight, delivered, recorded, owed, ran_at, taken_on, story) = Default::default();
    let mut run = Simulation {
        world,
        random,
        pagers,
        in_flight,
        delivered,
        recorded,
        owed,
        ran_at,
        has_silences: has_answers || seed % 3 == 1,
        has_answers,
        taken_on,
        story,
    };

    for step in 1..=450 {
        // Time for the longest retry, and for a change about each job at one a minute.
        if step % 150 == 0 {
            run.settle(9);
            if run.pagers["chat"].heard_at + MINUTE > run.world.now {
                run.settle(3);
            }
            run.check_pages(false);
            run.check_acknowledgements();
        }
        run.check_what_is_in_hand();
        run.check_alerts_follow_incidents();
        run.forget_former_members();
        match run.random.u8(..if has_answers { 25 } else { 23 }) {
            23.. => run.answer(step),
            22 if run.has_silences => run.silence(),
            21 => run
                .world
                .harness
                .handle(run.world.now, Input::Settings(run.world.settings().into())),
            20 if run.random.u8(..5) == 0 => {
                run.world.lose_node(NODES[run.random.usize(..2)], None)
            }
            0 => run.kill(),
            1 => run.save(),
            2..=3 => run.world.list(),
            4..=7 => run.change_cluster(),
            8..=11 => run.world.wait(SECOND * run.random.u32(..90)),
            12..=15 => run.start_deliveries(),
            _ if !run.in_flight.is_empty() => run.finish_delivery(false),
            _ => {}
        }
    }
    // A node flaps for 30 minutes, and the change after that can be damped for 10.
    run.settle(45);
    run.check_pages(true);
    run.check_acknowledgements();
    // One that was told before a lost node took it in keeps its own page as well.
    let findings = run.world.harness.view().findings();
    let paged = run.pagers["pager"].open.values().map(|page| {
        findings
            .iter()
            .find(|it| it.id == page.id)
            .unwrap_or_else(|| panic!("{page:?} is open, of {findings:?}"))
    });
    let leads = paged.filter(|finding| finding.folded_into.is_none());
    assert_eq!(leads.count(), run.world.incidents().len());
    (0..JOBS).for_each(|number| run.world.stop(&format!("job-{number}")));
    NODES.iter().for_each(|node| run.world.regain_node(node));
    run.settle(45);
    for (name, pager) in &run.pagers {
        assert_eq!(pager.open, BTreeMap::new(), "{name} was left with open alerts");
        assert!(
            run.owed.iter().all(|(job, _)| pager.jobs_named.contains(job))
                || run.has_silences
                || !["pager", "hook", "chat"].contains(&&**name),
            "{name} never heard of some of {:?}",
            run.owed
        );
    }
    assert!(run.recorded.len() > 10);
}
