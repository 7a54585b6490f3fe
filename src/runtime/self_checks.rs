//! Looks out for what will impair the watchdog and shows nowhere else.

use std::time::{Duration, SystemTime};

use tokio::sync::mpsc;
use tokio::time::sleep;

use super::now;
use crate::engine::Input;
use crate::model::{Elapsed, ImpairmentKind, Time};
use crate::nomad::{self, Client};

const INTERVAL: Duration = Duration::from_secs(10);
const ROUNDS_PER_TOKEN_CHECK: u32 = 30;
/// Less does no harm, and servers differ by seconds themselves.
const SKEW_REPORTED: Duration = Duration::from_secs(30);
/// Or in the last tenth of its life, since a short one is meant to be renewed before that.
const TOKEN_NOTICE: Duration = Duration::from_hours(72);

pub async fn run(client: Client, engine: mpsc::UnboundedSender<Input>) {
    let report = |kind, detail| _ = engine.send(Input::Impairment(kind, detail));
    for round in 0.. {
        if round % ROUNDS_PER_TOKEN_CHECK == 0
            && let Ok(life) = nomad::token_life(&client).await
        {
            let is_near =
                life.filter(|(from, to)| now() + TOKEN_NOTICE.min(to.since(*from) / 10) > *to);
            report(
                ImpairmentKind::TokenExpiring,
                is_near.map(|(_, at)| format!("it expires at {at}")),
            );
        }
        let (ours, nomads) = (Time::from(SystemTime::now()), now());
        let (skew, way) = if ours > nomads {
            (ours.since(nomads), "ahead")
        } else {
            (nomads.since(ours), "behind")
        };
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
