//! Looks out for what will impair the watchdog and shows nowhere else.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::sleep;

use super::now;
use crate::engine::Input;
use crate::model::{Elapsed, ImpairmentKind, Time};
use crate::nomad::{self, Client};

const INTERVAL: Duration = Duration::from_secs(3);
const ROUNDS_PER_TOKEN_CHECK: u64 = 100;
/// Less does no harm, and servers differ by seconds themselves.
const SKEW_REPORTED: Duration = Duration::from_secs(30);
/// Or in the last tenth of its life, since a short one is meant to be renewed before that.
const TOKEN_NOTICE: Duration = Duration::from_hours(72);

pub async fn run(client: Client, engine: mpsc::UnboundedSender<Input>) {
    let report = |kind, detail| _ = engine.send(Input::Impairment(kind, detail));
    let (mut life, mut was_near) = (None, false);
    for round in 0u64.. {
        let is_near =
            |(from, to): &(Time, Time)| now() + TOKEN_NOTICE.min(to.since(*from) / 10) > *to;
        // Also before it is reported, since its file may have been renewed.
        if round % ROUNDS_PER_TOKEN_CHECK == 0 || (!was_near && life.as_ref().is_some_and(is_near))
        {
            life = nomad::token_life(&client).await.unwrap_or(life);
        }
        let near = life.filter(is_near);
        was_near = near.is_some();
        report(ImpairmentKind::TokenExpiring, near.map(|(_, at)| format!("it expires at {at}")));
        let offset = nomad::clock_offset().unwrap_or_default();
        let (skew, way) =
            (offset.unsigned_abs(), if offset.is_negative() { "ahead" } else { "behind" });
        // Rounded, so that its words stay the same.
        let detail = || {
            format!(
                "it is about {} {way}",
                Elapsed(Duration::from_secs((skew.as_secs() + 5) / 10 * 10))
            )
        };
        report(ImpairmentKind::ClockSkew, (skew >= SKEW_REPORTED).then(detail));
        sleep(INTERVAL).await;
    }
}
