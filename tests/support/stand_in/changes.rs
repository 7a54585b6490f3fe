//! Changes that reach both the lists and the stream, as in a Nomad that works.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{StandIn, objects};

impl StandIn {
    /// One whose streams have heartbeats, so that a watchdog can watch it for long.
    pub fn healthy() -> Self {
        let nomad = Self::start();
        nomad.script(|script| script.has_heartbeats = true);
        nomad
    }

    /// Creates or replaces objects, each given with its topic, in one transaction.
    pub fn put(&self, objects: impl IntoIterator<Item = (&'static str, Value)>) {
        let mut state = self.state();
        let script = &mut state.script;
        script.index += 1;
        let (index, mut events) = (script.index, Vec::new());
        // Searching a list for each of thousands of new objects would hold up every request.
        let lists = [&script.allocations, &script.deployments, &script.jobs, &script.nodes];
        let mut ids: HashSet<Value> =
            lists.into_iter().flatten().map(|it| it["ID"].clone()).collect();
        for (topic, mut object) in objects {
            let list = match topic {
                "Allocation" => &mut script.allocations,
                "Deployment" => &mut script.deployments,
                "Job" => &mut script.jobs,
                "Node" => &mut script.nodes,
                _ => panic!("the stand-in has no list of {topic}"),
            };
            let id = &object["ID"];
            let is_known = !ids.insert(id.clone());
            let position = is_known.then(|| list.iter().position(|it| it["ID"] == *id)).flatten();
            let old = position.map(|at| list.remove(at));
            object["CreateIndex"] = old.map_or(index.into(), |old| old["CreateIndex"].clone());
            (object["ModifyIndex"], object["JobModifyIndex"]) = (index.into(), index.into());
            events.push(json!({"Topic": topic, "Payload": {topic: object}}));
            list.push(object);
        }
        state.send(&format!("{}\n", json!({"Index": index, "Events": events})));
    }

    /// Registers a job that runs none of its two allocations: one critical finding.
    pub fn add_broken_job(&self, id: &str) {
        self.put([("Job", objects::job(id, 2))]);
    }

    pub fn mend_job(&self, id: &str) {
        self.run_copies(id, 2);
    }

    /// Starts or stops allocations until `count` of the job's are running.
    pub fn run_copies(&self, job: &str, count: usize) {
        let mut running = self.state().script.allocations.clone();
        running.retain(|it| it["JobID"] == job && it["ClientStatus"] == "running");
        let started = (running.len()..count).map(|slot| objects::allocation(job, slot));
        let stopped = running.into_iter().skip(count).map(|mut it| {
            (it["DesiredStatus"], it["ClientStatus"]) = ("stop".into(), "complete".into());
            it
        });
        self.put(started.chain(stopped).map(|allocation| ("Allocation", allocation)));
    }
}
