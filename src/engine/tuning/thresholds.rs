//! Every threshold, with its default. Their names are a public interface.

use std::num::NonZeroU32;
use std::time::Duration;

use serde::Deserialize;

use crate::model::{WrittenDuration, parse_duration};

pub const GLOBAL: [&str; 5] =
    ["blind", "flap_quiet", "node_loss_window", "restart_storm_jobs", "restart_storm_window"];

macro_rules! thresholds {
    (durations { $($duration:ident = $minutes:expr,)* } counts { $($count:ident = $default:expr,)* }) => {
        #[derive(Clone, Copy, Debug)]
        pub struct Thresholds {
            $(pub $duration: Duration,)*
            $(pub $count: u32,)*
        }

        impl Default for Thresholds {
            fn default() -> Self {
                Self { $($duration: Duration::from_mins($minutes),)* $($count: $default,)* }
            }
        }

        /// The thresholds that one table, or one job's meta, sets.
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct ThresholdChanges {
            $($duration: Option<WrittenDuration>,)*
            $($count: Option<NonZeroU32>,)*
        }

        impl ThresholdChanges {
            pub fn apply_to(&self, thresholds: &mut Thresholds) {
                $(thresholds.$duration = self.$duration.map_or(thresholds.$duration, |written| written.0);)*
                $(thresholds.$count = self.$count.map_or(thresholds.$count, NonZeroU32::get);)*
            }

            /// Those of them that are judged for the whole cluster, never for one job or node.
            pub fn global_ones(&self) -> impl Iterator<Item = &'static str> {
                [$((stringify!($duration), self.$duration.is_some()),)* $((stringify!($count), self.$count.is_some()),)*]
                    .into_iter()
                    .filter_map(|(name, is_set)| (is_set && GLOBAL.contains(&name)).then_some(name))
            }

            /// `None` if no threshold has that name.
            pub fn set(&mut self, name: &str, text: &str) -> Option<Result<(), &'static str>> {
                let count = || text.parse().map_err(|_| "expected a whole number above zero");
                match name {
                    $(stringify!($duration) => {
                        Some(parse_duration(text).map(|value| self.$duration = Some(WrittenDuration(value))))
                    })*
                    $(stringify!($count) => Some(count().map(|value| self.$count = Some(value))),)*
                    _ => None,
                }
            }
        }
    };
}

// Durations are in minutes.
thresholds! {
    durations {
        deployment_grace = 1,
        deployment_quiet = 10,
        deployment_waiting = 60,
        rollback_loop_window = 30,
        event_quiet = 10,
        crash_loop_window = 10,
        restart_storm_window = 2,
        job_degraded = 5,
        job_down = 1,
        allocation_pending = 10,
        allocation_stopping = 5,
        allocation_duplicate = 5,
        periodic_grace = 1,
        node_ineligible = 30,
        node_down = 1,
        node_flap_window = 30,
        node_loss_window = 2,
        drain_quiet = 15,
        flap_quiet = 10,
        blind = 1,
    }
    counts {
        rollback_loop_count = 3,
        crash_loop_count = 5,
        restart_storm_jobs = 5,
        periodic_launches = 2,
        node_flap_count = 3,
    }
}
