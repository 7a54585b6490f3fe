//! What must hold of the engine's findings and of what each receiver has open.

use std::collections::BTreeSet;

use super::{JOBS, PAGERS, Simulation};
use crate::model::*;

impl Simulation {
    pub(super) fn check_what_is_in_hand(&self) {
        for finding in self.world.harness.view().finding_data() {
            let is_in_hand =
                finding.acknowledged_by.is_some() && &*finding.reason == "none_running";
            assert!(
                !is_in_hand || self.taken_on.contains(finding.job.as_ref().unwrap()),
                "it went down under an earlier acknowledgement: {finding:?}"
            );
        }
    }

    pub(super) fn check_alerts_follow_incidents(&self) {
        let engine = &self.world.harness.engine;
        // After a restart, incidents are followed only once the cluster is seen.
        if engine.cluster.visibility.is_clear() {
            engine.dispatcher.assert_in_step(engine.detector.incidents.values().map(|it| &**it));
        }
    }

    /// Once all is delivered, each receiver knows who has each incident, if anybody.
    pub(super) fn check_acknowledgements(&mut self) {
        let findings = self.world.harness.view().findings();
        for (name, pager) in &self.pagers {
            for (key, page) in &pager.open {
                let is_lead = |it: &&Finding| {
                    it.id == page.id && it.folded_into.is_none() && it.incident_id.is_some()
                };
                let is_taken = |it: &&Finding| {
                    ["pager", "hook", "chat"].contains(&&**name)
                        || it.severity == Severity::Critical
                };
                // A receiver that has not confirmed the alert may not have it, and would then
                // hear of it through the silence, unless it is a pager.
                let is_confirmed = pager.messages[key].iter().any(|id| self.recorded.contains(id));
                let may_be_told = |it: &&Finding| {
                    is_confirmed || PAGERS.contains(&&**name) || it.silenced_by.is_none()
                };
                if let Some(lead) =
                    findings.iter().filter(is_lead).filter(may_be_told).find(is_taken)
                {
                    assert_eq!(
                        pager.acknowledged.get(key),
                        lead.acknowledged_by.as_ref(),
                        "{name} on {page:?}"
                    );
                }
            }
        }
        let down = self.down();
        self.taken_on.retain(|job| down.contains(job));
    }

    /// With `is_calm`, no end is being held back any more.
    pub(super) fn check_pages(&self, is_calm: bool) {
        for (name, pager) in &self.pagers {
            let mut unnamed = self.down();
            unnamed.retain(|job| &**name != "team" || &**job < "job-2");
            let (digests, pages): (Vec<_>, Vec<_>) =
                pager.open.values().partition(|it| &*it.rule == "digest");
            for page in &pages {
                let text = format!("{} {}", page.summary, page.evidence.join(" "));
                let is_critical = page.severity == Severity::Critical;
                let names_one = self.down().iter().any(|job| text.contains(&**job));
                unnamed.retain(|job| !(is_critical && text.contains(&**job)));
                let only_pages = PAGERS.contains(&&**name);
                assert!(is_critical || !only_pages, "{name} got {page:?}");
                assert!(names_one || !(is_calm && is_critical), "{name} still has {page:?}");
                assert!(
                    &**name != "team" || (2..JOBS).all(|it| !text.contains(&format!("job-{it}"))),
                    "{text}"
                );
            }
            let count =
                |it: &&Finding| it.summary.split(' ').next().unwrap().parse::<usize>().unwrap();
            let findings = self.world.harness.view().findings();
            let down = findings.iter().filter(|it| {
                it.severity == Severity::Critical && unnamed.contains(it.job.as_ref().unwrap())
            });
            let incidents = BTreeSet::from_iter(down.map(|it| &it.incident_id)).len();
            let digested: usize =
                digests.iter().filter(|it| it.severity == Severity::Critical).map(count).sum();
            assert!(
                unnamed.is_empty() || (1..=digested).contains(&incidents),
                "{name} has no page of {unnamed:?}: {:?}",
                Vec::from_iter(pager.open.values().map(|it| &it.summary))
            );
            // A lost node's page can also name a job that has an incident of its own by now.
            let has_page = |it: &Finding| {
                // A merge changes an incident's ID, and a loop's end its lead. Neither is news.
                let mut fellows =
                    findings.iter().filter(|other| other.incident_id == it.incident_id);
                fellows.any(|fellow| {
                    pages.iter().any(|page| {
                        page.id == fellow.id
                            || (page.job == it.job && page.severity == Severity::Critical)
                    })
                }) || pages.iter().any(|page| page.incident_id == it.incident_id)
            };
            let down = findings.iter().filter(|it| {
                &*it.reason == "none_running"
                    && (&**name != "team" || it.job < Some("job-2".into()))
            });
            let unpaged = down.filter(|it| !has_page(it)).map(|it| &it.incident_id);
            let unpaged = BTreeSet::from_iter(unpaged).len();
            assert!(!is_calm || unpaged <= digested, "{name} lacks a page: {pages:#?}");
            // What is in hand stays in its digest.
            if is_calm && &**name == "limited" && !self.has_answers {
                assert!(digests.iter().map(count).sum::<usize>() <= unpaged, "{digests:#?}");
                assert!(digests.iter().all(|it| count(it) > 2), "{digests:#?}");
            }
        }
    }
}
