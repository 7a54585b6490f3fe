//! Tries a read again when its failure may pass. A write is never repeated: it may have been done.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use tokio::time::{Instant, sleep};
use tracing::debug;

use super::Error;

/// They take about a second in all, which is how long an outage goes unreported for their sake.
const RETRIES: u32 = 4;
const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(2);

/// For how long after the first attempt another may begin.
#[derive(Clone, Copy)]
pub enum Patience {
    /// For a read whose failure is how an outage is noticed.
    Brief,
    /// For one of many, which can outlast a quota for each minute.
    Long,
}

impl Patience {
    fn limit(self) -> Duration {
        Duration::from_secs(match self {
            Self::Brief => 4,
            Self::Long => 90,
        })
    }
}

pub async fn retry<T, F: Future<Output = Result<T, Error>>>(
    patience: Patience,
    read: impl FnMut() -> F,
) -> Result<T, Error> {
    let (started, mut failures) = (Instant::now(), 0);
    let delays =
        ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_delay(LONGEST_DELAY);
    read.retry(delays.without_max_times().with_jitter())
        .sleep(sleep)
        .when(may_pass)
        .adjust(move |error, delay| {
            // Being told to slow down is no sign of an outage.
            failures += u32::from(!matches!(error, Error::Refused { status: 429, .. }));
            let delay = delay?.max(error.retry_after());
            (failures <= RETRIES && started.elapsed() + delay < patience.limit()).then_some(delay)
        })
        .notify(|error, delay| debug!(?delay, "trying again: {error}"))
        .await
}

/// Nomad has already waited 5 s for a leader when it says that it has none.
fn may_pass(error: &Error) -> bool {
    matches!(
        error,
        Error::Unreachable { .. }
            | Error::Refused { status: 408 | 429 | 500.., .. }
            | Error::Stream(_)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn attempts(status: u16, retry_after: Option<Duration>) -> u32 {
        let (path, text) = Default::default();
        let (error, mut attempts) = (Error::Refused { path, status, text, retry_after }, 0);
        let read = || {
            attempts += 1;
            std::future::ready(Err::<(), _>(error.clone()))
        };
        retry(Patience::Brief, read).await.unwrap_err();
        attempts
    }

    #[tokio::test]
    async fn an_outage_is_given_up_on_soon_and_a_refusal_at_once() {
        assert_eq!(attempts(502, None).await, 1 + RETRIES);
        assert_eq!(attempts(404, None).await, 1);
        assert_eq!(attempts(503, Some(Duration::MAX)).await, 1);
    }
}
