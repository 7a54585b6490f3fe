//! Each key of a capture, and the part of the model that it holds.
//!
//! The quoted names are released, and never change. A new key must be one that reads well when
//! absent, such as an option, a flag or a list. A new variant needs a new version.

use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use super::stored::{Stored, expected, field, fields, object, tagged, untagged, variants};
use super::veil::View;
use crate::model::*;

variants!(Observation {
    "changed": Changed { "index": index, "object": object },
    "job_deleted": JobDeleted { "index": index, "job": job },
    "listing_started": ListingStarted,
    "listed": Listed { "index": index, "object": object },
    "listing_finished": ListingFinished(indexes),
    "sight": Sight(sight),
});
variants!(Object {
    "allocation": Allocation(report),
    "deployment": Deployment(report),
    "evaluation": Evaluation(report),
    "job": Job(report),
    "node": Node(report),
});
variants!(Sight { "clear": Clear, "blind": Blind { "reason": reason, "detail": detail } });
variants!(Blindness {
    "unreachable": Unreachable,
    "forbidden": Forbidden,
    "stale": Stale,
    "no_leader": NoLeader,
});

fields!(AllocationReport {
    "id": id,
    "job": job,
    "group": group,
    "slot": slot,
    "node": node,
    "evaluation": evaluation,
    "deployment": deployment,
    "job_version": job_version,
    "desire": desire,
    "was_told_to_migrate": was_told_to_migrate,
    "status": status,
    "healthy": healthy,
    "health_decided_at": health_decided_at,
    "rescheduled": rescheduled,
    "has_follow_up": has_follow_up,
    "next": next,
    "tasks": tasks,
    "create_index": create_index,
    "created_at": created_at,
    "modified_at": modified_at,
});
variants!(Desire {
    "run": Run,
    "update": Update,
    "migrate": Migrate,
    "not_needed": NotNeeded,
    "evict": Evict { "by": by },
    "stop": Stop,
});
variants!(ClientStatus {
    "pending": Pending,
    "running": Running,
    "complete": Complete,
    "failed": Failed,
    "lost": Lost,
    "unknown": Unknown,
});
fields!(TaskReport {
    "name": name,
    "status": status,
    "restarts": restarts,
    "failed": failed,
    "events": events,
});
variants!(TaskStatus { "pending": Pending, "paused": Paused, "running": Running, "dead": Dead });
fields!(TaskEvent { "at": at, "kind": kind });
variants!(TaskEventKind {
    "started": Started,
    "exited": Exited(exit),
    "restart_signaled": RestartSignaled(requester),
    "signaled": Signaled(requester),
    "interrupted": Interrupted,
    "start_failed": StartFailed(message),
    "hook_failed": HookFailed(message),
    "aborted": Aborted(message),
    "restarting": Restarting { "delay_ms": delay },
    "killed": Killed,
    "restore_failed": RestoreFailed,
    "sibling_failed": SiblingFailed,
    "held": Held(message),
    "fetching_artifacts": FetchingArtifacts,
    "pulling_image": PullingImage(image),
    "driver_message": DriverMessage(message),
    "unhealthy": Unhealthy(message),
});
fields!(Exit { "code": code, "signal": signal, "out_of_memory": out_of_memory, "error": error });
variants!(Requester {
    "operator": Operator,
    "pause": Pause,
    "template": Template,
    "vault": Vault,
    "identity": Identity(name),
    "health_check": HealthCheck(name),
    "plugin_health": PluginHealth,
    "other": Other,
});

fields!(DeploymentReport {
    "id": id,
    "job": job,
    "job_version": job_version,
    "status": status,
    "groups": groups,
    "create_index": create_index,
    "created_at": created_at,
    "modified_at": modified_at,
});
variants!(DeploymentStatus {
    "running": Running,
    "paused": Paused,
    "blocked": Blocked,
    "successful": Successful,
    "failed": Failed(failure),
    "cancelled": Cancelled,
    "unknown": Unknown,
});
fields!(DeploymentFailure { "cause": cause, "rollback": rollback });
variants!(FailureCause {
    "progress_deadline": ProgressDeadline,
    "unhealthy_allocations": UnhealthyAllocations,
    "requested": Requested,
    "other": Other,
});
variants!(Rollback {
    "to": To(version),
    "not_asked_for": NotAskedFor,
    "no_stable_version": NoStableVersion,
    "same_spec": SameSpec,
});
fields!(GroupProgress {
    "name": name,
    "desired": desired,
    "placed": placed,
    "healthy": healthy,
    "unhealthy": unhealthy,
    "desired_canaries": desired_canaries,
    "canaries": canaries,
    "promoted": promoted,
    "auto_promote": auto_promote,
    "auto_revert": auto_revert,
    "progress_deadline_ms": progress_deadline,
    "require_progress_by": require_progress_by,
});

fields!(EvaluationReport {
    "id": id,
    "job": job,
    "trigger": trigger,
    "is_complete": is_complete,
    "failures": failures,
    "create_index": create_index,
    "created_at": created_at,
});
variants!(EvaluationTrigger {
    "scaling": Scaling,
    "allocation_stop": AllocationStop,
    "node_drain": NodeDrain,
    "deregistration": Deregistration,
    "other": Other,
});
fields!(PlacementFailure {
    "nodes_evaluated": nodes_evaluated,
    "constraints": constraints,
    "exhausted": exhausted,
    "quotas": quotas,
});

fields!(JobKey { "namespace": namespace, "id": id });
fields!(JobReport {
    "key": key,
    "kind": kind,
    "stopped": stopped,
    "dead": dead,
    "create_index": create_index,
    "spec_index": spec_index,
    "spec": spec,
});
variants!(JobKind {
    "service": Service,
    "system": System,
    "batch": Batch,
    "sysbatch": SystemBatch,
});
fields!(JobSpec {
    "version": version,
    "submitted_at": submitted_at,
    "fields": fields,
    "groups": groups,
    "pool": pool,
    "datacenters": datacenters,
    "meta": meta,
    "schedule": schedule,
});
fields!(GroupSpec {
    "name": name,
    "count": count,
    "fields": fields,
    "tasks": tasks,
    "stop_timeout_ms": stop_timeout,
    "is_particular": is_particular,
    "never_reschedules": never_reschedules,
});
fields!(TaskSpec {
    "name": name,
    "fields": fields,
    "lifecycle": lifecycle,
    "discards_logs": discards_logs,
});
variants!(Lifecycle {
    "main": Main,
    "sidecar": Sidecar,
    "prestart": Prestart,
    "poststart": Poststart,
    "poststop": Poststop,
});

fields!(NodeReport {
    "id": id,
    "name": name,
    "pool": pool,
    "datacenter": datacenter,
    "class": class,
    "status": status,
    "eligible": eligible,
    "draining": draining,
    "agent_started_at": agent_started_at,
    "has_sick_driver": has_sick_driver,
    "last_drain": last_drain,
    "create_index": create_index,
    "detail": detail,
});
variants!(NodeStatus {
    "initializing": Initializing,
    "ready": Ready,
    "disconnected": Disconnected,
    "down": Down,
});
fields!(NodeDetail {
    "meta": meta,
    "computed_class": computed_class through class,
    "events": events,
    "status_updated_at": status_updated_at,
    "drain_deadline": drain_deadline,
});
variants!(NodeEvent {
    "heartbeat_missed": HeartbeatMissed,
    "registered": Registered,
    "made_ineligible": MadeIneligible,
    "plans_rejected": PlansRejected,
    "made_eligible": MadeEligible,
    "drain_started": DrainStarted,
});
fields!(Drain { "started_at": started_at, "updated_at": updated_at, "by": by });
variants!(Drainer {
    "autoscaler": Autoscaler,
    "shutdown": Shutdown,
    "operator": Operator { "accessor": accessor, "message": message },
});

const LISTS: [(&str, Topic); 5] = [
    ("allocations", Topic::Allocation),
    ("deployments", Topic::Deployment),
    ("evaluations", Topic::Evaluation),
    ("jobs", Topic::Job),
    ("nodes", Topic::Node),
];

impl Stored for ListIndexes {
    fn store(&self, _: View<'_>) -> Value {
        // The greatest index stands for a list that had no namespace to read.
        let index = |topic| Some(self[topic]).filter(|&index: &u64| index != u64::MAX);
        object(LISTS.map(|(key, topic)| (key, index(topic).into())))
    }

    fn restore(value: &Value) -> Result<Self, String> {
        let mut indexes = Self::default();
        for (key, topic) in LISTS {
            indexes[topic] = field::<Option<u64>>(value, key)?.unwrap_or(u64::MAX);
        }
        Ok(indexes)
    }
}

impl Stored for Schedule {
    fn store(&self, view: View<'_>) -> Value {
        object([
            ("crons", self.expressions().into()),
            ("time_zone", self.zone().iana_name().unwrap_or("UTC").into()),
            ("prohibits_overlap", self.prohibits_overlap.store(view)),
        ])
    }

    fn restore(value: &Value) -> Result<Self, String> {
        let zone = TimeZone::get(&field::<String>(value, "time_zone")?);
        let (zone, crons) = (expected("a time zone", zone.ok())?, field::<Vec<_>>(value, "crons")?);
        expected("cron expressions", Self::new(&crons, zone, field(value, "prohibits_overlap")?))
    }
}

impl Stored for Meta {
    fn store(&self, view: View<'_>) -> Value {
        self.iter().filter_map(|(key, value)| Some((&**key, view.meta(key, value)?))).collect()
    }

    fn restore(value: &Value) -> Result<Self, String> {
        entries(value)?.iter().map(|(key, it)| Ok(((**key).into(), Name::restore(it)?))).collect()
    }
}

impl Stored for Fingerprints {
    fn store(&self, view: View<'_>) -> Value {
        self.iter().map(|(name, hash)| (name, view.fingerprint(name, hash))).collect()
    }

    fn restore(value: &Value) -> Result<Self, String> {
        let entry = |(name, hash): (&String, &Value)| {
            let hash = hash.as_str().and_then(|hex| u64::from_str_radix(hex, 16).ok());
            Ok(((**name).into(), expected("16 hexadecimal digits", hash)?))
        };
        entries(value)?.iter().map(entry).collect::<Result<_, String>>().map(Self::new)
    }
}

fn entries(value: &Value) -> Result<&Map<String, Value>, String> {
    expected("an object", value.as_object())
}
