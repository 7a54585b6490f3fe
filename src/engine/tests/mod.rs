//! The engine against a simulated cluster, under a clock that jumps from deadline to deadline.

mod bounds;
mod capacity;
mod clocks;
mod delivery_simulation;
mod deployments;
mod explanations;
mod incidents;
mod ledger;
mod loops;
mod merging;
mod nodes;
mod periodic;
mod remediation;
mod remediation_guards;
mod remediation_simulation;
mod remedies;
mod replacements;
mod restarts;
mod routing;
mod seeds;
mod steps;
mod traces;
mod truth_simulation;
mod tuning;
mod world;
