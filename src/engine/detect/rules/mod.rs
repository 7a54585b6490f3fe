//! The registry of rules. Each rule's own file says all else about it.

pub mod allocation_stuck;
pub mod batch_failed;
pub mod batch_overdue;
pub mod cluster_at_risk;
pub mod crash_loop;
pub mod deployment_failed;
pub mod deployment_stalled;
pub mod hook_failed;
pub mod job_degraded;
pub mod node_stuck;
pub mod periodic_missed;
pub mod restart_storm;
pub mod service_unhealthy;
pub mod unexpected_replacement;
pub mod unexpected_restart;
pub mod watchdog_blind;
pub mod watchdog_impaired;

use super::definition::registry;

// In the order in which they explain each other: of two findings with one cause, that of the
// earlier rule speaks for both. Names and reasons are a public interface: add, never rename.
registry! {
    WatchdogBlind: watchdog_blind,
    WatchdogImpaired: watchdog_impaired,
    ClusterAtRisk: cluster_at_risk,
    NodeStuck: node_stuck,
    RestartStorm: restart_storm,
    DeploymentStalled: deployment_stalled,
    DeploymentFailed: deployment_failed,
    BatchFailed: batch_failed,
    CrashLoop: crash_loop,
    PeriodicMissed: periodic_missed,
    BatchOverdue: batch_overdue,
    AllocationStuck: allocation_stuck,
    JobDegraded: job_degraded,
    ServiceUnhealthy: service_unhealthy,
    HookFailed: hook_failed,
    UnexpectedReplacement: unexpected_replacement,
    UnexpectedRestart: unexpected_restart,
}
