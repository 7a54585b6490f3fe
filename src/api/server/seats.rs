//! Which connection has to go when there are too many, or they hold too much.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use axum::body::HttpBody;
use axum::http::header;
use axum::response::Response;
use tokio::sync::Notify;

/// Of answers that their clients have not yet taken.
const MOST_UNREAD: u64 = 64 << 20;
/// Up to here, clients that are reading are spared: two scrapes of a large cluster can overlap.
const MOST_BEING_READ: u64 = 256 << 20;
const STALL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Seats(Mutex<Vec<Weak<Seat>>>);

/// One connection's.
pub struct Seat {
    seats: Arc<Seats>,
    activity: Mutex<Activity>,
    eviction: Notify,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Activity {
    /// Event streams go last. They have a lower limit of their own.
    is_streaming: bool,
    /// Of the last request, or else of the connection.
    began_at: Instant,
    unread: u64,
    moved_at: Instant,
}

impl Activity {
    fn new() -> Self {
        let now = Instant::now();
        Self { is_streaming: false, began_at: now, unread: 0, moved_at: now }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Seats {
    pub fn take(self: &Arc<Self>) -> Arc<Seat> {
        let activity = Mutex::new(Activity::new());
        let seat = Arc::new(Seat { seats: self.clone(), activity, eviction: Notify::new() });
        let mut seats = lock(&self.0);
        seats.retain(|seat| seat.strong_count() > 0);
        seats.push(Arc::downgrade(&seat));
        seat
    }

    pub fn evict_one(&self) {
        if let Some((_, seat)) = self.first_to_go_first().first() {
            seat.eviction.notify_one();
        }
    }

    /// Spares `newest`, since one answer may be larger than the whole allowance.
    fn evict_slow_readers(&self, newest: &Seat) {
        let seats = self.first_to_go_first();
        let mut unread: u64 = seats.iter().map(|(activity, _)| activity.unread).sum();
        for (activity, seat) in seats {
            let limit =
                if activity.moved_at.elapsed() < STALL { MOST_BEING_READ } else { MOST_UNREAD };
            if unread > limit && activity.unread > 0 && !std::ptr::eq(&*seat, newest) {
                unread -= activity.unread;
                seat.eviction.notify_one();
            }
        }
    }

    fn first_to_go_first(&self) -> Vec<(Activity, Arc<Seat>)> {
        let seats: Vec<_> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        let activity = |seat: &Seat| *lock(&seat.activity);
        let mut seats: Vec<_> = seats.into_iter().map(|seat| (activity(&seat), seat)).collect();
        seats.sort_by_key(|(activity, _)| *activity);
        seats
    }
}

impl Seat {
    pub async fn evicted(&self) {
        self.eviction.notified().await;
    }

    pub fn note_request(&self) {
        *lock(&self.activity) = Activity::new();
    }

    pub fn note_response(&self, response: &Response) {
        let stated = response.headers().get(header::CONTENT_LENGTH);
        let stated = stated.and_then(|length| length.to_str().ok()?.parse().ok());
        let length = response.body().size_hint().exact().or(stated);
        {
            let mut activity = lock(&self.activity);
            (activity.is_streaming, activity.unread) = (length.is_none(), length.unwrap_or(0));
            activity.moved_at = Instant::now();
        }
        self.seats.evict_slow_readers(self);
    }

    pub fn note_written(&self, bytes: usize) {
        let mut activity = lock(&self.activity);
        activity.unread = activity.unread.saturating_sub(bytes as u64);
        activity.moved_at = Instant::now();
    }

    pub fn has_unread(&self) -> bool {
        lock(&self.activity).unread > 0
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use bytes::Bytes;
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn the_oldest_unread_answers_go_until_the_rest_fit() {
        let seats = Arc::new(Seats::default());
        let answer = Response::new(Body::from(Bytes::from(vec![0; MOST_UNREAD as usize / 2])));
        let taken = [true, false, false, false].map(|is_read| {
            let seat = seats.take();
            seat.note_response(&answer);
            if is_read {
                seat.note_written(MOST_UNREAD as usize / 2);
            }
            lock(&seat.activity).moved_at -= STALL;
            seat
        });
        let evicted = taken.map(|seat| seat.evicted().now_or_never().is_some());
        assert_eq!(evicted, [false, true, false, false]);
    }

    #[test]
    fn clients_that_keep_reading_have_more_room() {
        let seats = Arc::new(Seats::default());
        let answer = Response::new(Body::from(Bytes::from(vec![0; MOST_BEING_READ as usize / 4])));
        let taken = [(); 5].map(|()| {
            let seat = seats.take();
            seat.note_response(&answer);
            lock(&seat.activity).moved_at += STALL * 1000;
            seat
        });
        let evicted = taken.map(|seat| seat.evicted().now_or_never().is_some());
        assert_eq!(evicted, [true, false, false, false, false]);
    }

    #[test]
    fn an_event_stream_outlasts_newer_connections() {
        let seats = Arc::new(Seats::default());
        let taken = [(); 3].map(|()| seats.take());
        let events = futures_util::stream::pending::<std::io::Result<Bytes>>();
        taken[0].note_response(&Response::new(Body::from_stream(events)));
        seats.evict_one();
        assert_eq!(taken.map(|seat| seat.evicted().now_or_never().is_some()), [false, true, false]);
    }
}
