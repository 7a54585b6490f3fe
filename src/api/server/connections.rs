//! Which connection has to go when there are too many, or they hold too much for too long.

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
/// For a client to take the whole of an answer.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Connections(Mutex<Vec<Weak<Connection>>>);

pub struct Connection {
    connections: Arc<Connections>,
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
    answered_at: Instant,
    moved_at: Instant,
}

impl Activity {
    fn new() -> Self {
        let now = Instant::now();
        Self { is_streaming: false, began_at: now, unread: 0, answered_at: now, moved_at: now }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Connections {
    pub fn open(self: &Arc<Self>) -> Arc<Connection> {
        let activity = Mutex::new(Activity::new());
        let connection =
            Arc::new(Connection { connections: self.clone(), activity, eviction: Notify::new() });
        let mut connections = lock(&self.0);
        connections.retain(|connection| connection.strong_count() > 0);
        connections.push(Arc::downgrade(&connection));
        connection
    }

    pub fn evict_one(&self) {
        if let Some((_, connection)) = self.in_eviction_order().first() {
            connection.eviction.notify_one();
        }
    }

    /// Spares `newest`, since one answer may be larger than the whole allowance.
    fn evict_slow_readers(&self, newest: &Connection) {
        let connections = self.in_eviction_order();
        let mut unread: u64 = connections.iter().map(|(activity, _)| activity.unread).sum();
        for (activity, connection) in connections {
            let limit =
                if activity.moved_at.elapsed() < STALL { MOST_BEING_READ } else { MOST_UNREAD };
            if unread > limit && activity.unread > 0 && !std::ptr::eq(&*connection, newest) {
                unread -= activity.unread;
                connection.eviction.notify_one();
            }
        }
    }

    fn in_eviction_order(&self) -> Vec<(Activity, Arc<Connection>)> {
        let connections: Vec<_> = lock(&self.0).iter().filter_map(Weak::upgrade).collect();
        let activity = |connection: &Connection| *lock(&connection.activity);
        let mut connections: Vec<_> =
            connections.into_iter().map(|connection| (activity(&connection), connection)).collect();
        connections.sort_by_key(|(activity, _)| *activity);
        connections
    }
}

impl Connection {
    pub async fn evicted(&self) {
        self.eviction.notified().await;
    }

    /// Returns once an answer has been left unread for too long.
    pub async fn overdue(&self) {
        loop {
            let Activity { unread, answered_at, .. } = *lock(&self.activity);
            let waited = if unread > 0 { answered_at.elapsed() } else { Duration::ZERO };
            let Some(left) = WRITE_TIMEOUT.checked_sub(waited) else { return };
            tokio::time::sleep(left).await;
        }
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
            (activity.answered_at, activity.moved_at) = (Instant::now(), Instant::now());
        }
        self.connections.evict_slow_readers(self);
    }

    pub fn note_written(&self, bytes: usize) {
        let mut activity = lock(&self.activity);
        activity.unread = activity.unread.saturating_sub(bytes as u64);
        activity.moved_at = Instant::now();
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
        let connections = Arc::new(Connections::default());
        let answer = Response::new(Body::from(Bytes::from(vec![0; MOST_UNREAD as usize / 2])));
        let opened = [true, false, false, false].map(|is_read| {
            let connection = connections.open();
            connection.note_response(&answer);
            if is_read {
                connection.note_written(MOST_UNREAD as usize / 2);
            }
            lock(&connection.activity).moved_at -= STALL;
            connection
        });
        let evicted = opened.map(|connection| connection.evicted().now_or_never().is_some());
        assert_eq!(evicted, [false, true, false, false]);
    }

    #[test]
    fn clients_that_keep_reading_have_more_room() {
        let connections = Arc::new(Connections::default());
        let answer = Response::new(Body::from(Bytes::from(vec![0; MOST_BEING_READ as usize / 4])));
        let opened = [(); 5].map(|()| {
            let connection = connections.open();
            connection.note_response(&answer);
            lock(&connection.activity).moved_at += STALL * 1000;
            connection
        });
        let evicted = opened.map(|connection| connection.evicted().now_or_never().is_some());
        assert_eq!(evicted, [true, false, false, false, false]);
    }

    #[tokio::test]
    async fn reading_a_little_does_not_extend_the_time_for_an_answer() {
        let connection = Arc::new(Connections::default()).open();
        let is_overdue = || connection.overdue().now_or_never().is_some();
        connection.note_response(&Response::new(Body::from("12")));
        assert!(!is_overdue());
        lock(&connection.activity).answered_at -= WRITE_TIMEOUT + STALL;
        connection.note_written(1);
        assert!(is_overdue());
        connection.note_written(1);
        assert!(!is_overdue());
    }

    #[test]
    fn an_event_stream_outlasts_newer_connections() {
        let connections = Arc::new(Connections::default());
        let opened = [(); 3].map(|()| connections.open());
        let events = futures_util::stream::pending::<std::io::Result<Bytes>>();
        opened[0].note_response(&Response::new(Body::from_stream(events)));
        connections.evict_one();
        assert_eq!(
            opened.map(|connection| connection.evicted().now_or_never().is_some()),
            [false, true, false]
        );
    }
}
