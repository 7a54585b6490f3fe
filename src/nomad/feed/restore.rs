//! Notices a snapshot restore, which from 1.11.2 can end the stream without a word.
//!
//! A blocking query does not help: Nomad wakes it, finds no higher index, and lets it wait on. So
//! lists are asked for their indexes, but only while the stream is silent.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::scope::Scope;
use super::stream::Target;
use super::{Link, PROBE_INTERVAL};
use crate::model::Topic;
use crate::nomad::Error;

const INTERVAL: Duration = Duration::from_secs(2);
/// For a working stream to bring a frame that another has brought.
const HEAD_START: Duration = Duration::from_secs(1);

struct Lookout<'a> {
    link: &'a Link,
    scope: &'a Scope,
    target: Option<&'a Target>,
    /// A second stream has shown that the writes up to here had no event.
    excused_to: u64,
    next_comparison: Instant,
    next_evaluations: Instant,
}

pub fn dead_stream() -> Error {
    Error::Stream("the event stream is open but no longer delivers Nomad's changes".into())
}

/// `target` is that of the stream that has the nodes.
pub async fn until_noticed(link: &Link, scope: &Scope, target: Option<&Target>) -> Error {
    let now = Instant::now();
    let mut lookout = Lookout {
        link,
        scope,
        target,
        excused_to: 0,
        next_comparison: now,
        next_evaluations: now + PROBE_INTERVAL,
    };
    loop {
        let chunks = link.marks.chunks();
        sleep(INTERVAL).await;
        match lookout.look(chunks).await {
            Err(error @ (Error::Restored | Error::Stream(_) | Error::Forbidden(_))) => {
                return error;
            }
            // An outage is for the probe to report.
            Err(error) => sleep(error.retry_after()).await,
            Ok(()) => {}
        }
    }
}

impl Lookout<'_> {
    async fn look(&mut self, chunks: u64) -> Result<(), Error> {
        let link = self.link;
        let is_silent = || link.marks.chunks() == chunks && !link.is_engine_full();
        // The clock needs to know which evaluations are new, also on a busy cluster.
        if self.next_evaluations <= Instant::now() {
            self.next_evaluations = Instant::now() + PROBE_INTERVAL;
            self.read(Topic::Evaluation).await?;
        }
        let Some((newest, topic)) = link.marks.newest().filter(|_| is_silent()) else {
            return Ok(());
        };
        // A write since the restore hides that the index fell. But a list also gets ahead by what
        // has no event, or is in another namespace.
        if let Some(target) = self.target
            && newest > link.marks.told_to().max(self.excused_to)
            && self.next_comparison <= Instant::now()
        {
            (self.excused_to, self.next_comparison) = (newest, Instant::now() + PROBE_INTERVAL);
            if target.has_frame_after(&link.client, link.marks.told_to()).await? {
                sleep(HEAD_START).await;
                return if is_silent() { Err(dead_stream()) } else { Ok(()) };
            }
        }
        // A snapshot that has the latest known write has all the earlier ones too.
        self.read(topic).await?;
        if topic != Topic::Allocation {
            self.read(Topic::Allocation).await?;
        }
        Ok(())
    }

    async fn read(&self, topic: Topic) -> Result<(), Error> {
        let Some((newest, its_topic)) = self.link.marks.newest() else { return Ok(()) };
        let index = self.scope.probe(self.link, topic).await?;
        if topic == its_topic && index.is_some_and(|index| index < newest) {
            return Err(Error::Restored);
        }
        Ok(())
    }
}
