//! One subscription to the event stream, resumed for as long as Nomad accepts it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use reqwest::Response;
use strum::VariantArray;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::debug;

use super::marks::Marks;
use super::scope::Scope;
use super::{CONCURRENCY, Link, STABLE, backoff};
use crate::model::{JobReport, Name, Object, Observation, Topic};
use crate::nomad::client::{Request, SIZE_LIMIT};
use crate::nomad::lines::{Line, Lines};
use crate::nomad::retry::{Patience, retry};
use crate::nomad::wire::{self, Frame, Malformed};
use crate::nomad::{Client, Error};

/// An index in the future, which makes Nomad start at its newest batch.
const NEWEST: u64 = i64::MAX as u64;
/// A heartbeat comes at once, and then every 30 s.
const FIRST_HEARTBEAT: Duration = Duration::from_secs(5);
const SILENCE: Duration = Duration::from_secs(40);
/// Buffered frames follow the first heartbeat at once.
const FIRST_FRAME: Duration = Duration::from_secs(2);
const MOST_GATHERED: usize = 200_000;

pub struct Stream {
    link: Link,
    scope: Arc<Scope>,
    target: Target,
    body: Body,
    last_index: Option<u64>,
}

#[derive(Clone)]
pub struct Target {
    namespace: Name,
    /// Node events belong to no namespace, so only one of several streams asks for them.
    has_nodes: bool,
}

struct Body {
    response: Response,
    lines: Lines,
    /// Only for a stream that is followed.
    marks: Option<Arc<Marks>>,
}

/// One stream for all namespaces where Nomad allows that, else one for each.
pub async fn subscribe_to(link: &Link, scope: &Arc<Scope>) -> Result<Vec<Stream>, Error> {
    // After an outage, what the buffer still holds tells more than the listing will.
    let from = Some(link.stats.index()).filter(|&index| index > 0);
    let subscribe = async |namespace: &Name, has_nodes| {
        let target = Target { namespace: namespace.clone(), has_nodes };
        let body = target.open_for(link, from).await?;
        Ok(Stream { link: link.clone(), scope: scope.clone(), target, body, last_index: None })
    };
    if scope.namespaces.len() > 1 && scope.is_everything_visible() {
        // From 1.9.6 this is refused if any namespace is hidden from the token.
        match subscribe(&"*".into(), true).await {
            Ok(stream) => return Ok(vec![stream]),
            Err(error) => debug!("no stream for all namespaces at once: {error}"),
        }
    }
    let mut streams = Vec::new();
    let namespaces: Vec<(usize, &Name)> = scope.namespaces.iter().enumerate().collect();
    for batch in namespaces.chunks(CONCURRENCY) {
        let opening: Vec<_> = batch
            .iter()
            .map(|&(position, namespace)| subscribe(namespace, position == 0))
            .collect();
        streams.extend(try_join_all(opening).await?);
    }
    Ok(streams)
}

/// From 1.9.6 a stream never picks up a namespace that is created later, so that gets its own.
pub async fn subscribe_to_new(
    link: &Link,
    scope: &Arc<Scope>,
    namespace: &Name,
) -> Result<Stream, Error> {
    let target = Target { namespace: namespace.clone(), has_nodes: false };
    let body = target.open_for(link, None).await?;
    Ok(Stream { link: link.clone(), scope: scope.clone(), target, body, last_index: None })
}

/// Follows each stream that it is sent, until one cannot be resumed.
pub async fn follow_all(mut streams: mpsc::UnboundedReceiver<Stream>, gap: Arc<Notify>) -> Error {
    let mut readers = JoinSet::new();
    loop {
        tokio::select! {
            Some(stream) = streams.recv() => drop(readers.spawn(stream.follow(gap.clone()))),
            Some(ended) = readers.join_next() => {
                return ended.unwrap_or_else(|error| Error::Stream(format!("the stream's reader failed: {error}")));
            }
            else => return Error::Stream("there is no stream".into()),
        }
    }
}

/// Subscribes, and hangs up.
pub async fn try_stream(client: &Client, namespace: &str) -> Result<(), Error> {
    Target { namespace: namespace.into(), has_nodes: true }.open(client, None).await.map(drop)
}

impl Target {
    /// Whether a new subscription brings anything above `index`.
    pub async fn has_frame_after(&self, client: &Client, index: u64) -> Result<bool, Error> {
        let mut body = self.open(client, Some(index.saturating_add(1).min(NEWEST))).await?;
        let search = async {
            while let Some(Line::Whole(line)) = body.next_line(FIRST_FRAME).await {
                if wire::decode_live_frame(&line).is_ok_and(|frame| frame.index > Some(index)) {
                    return true;
                }
            }
            false
        };
        Ok(timeout(FIRST_FRAME, search).await.unwrap_or_default())
    }

    async fn open_for(&self, link: &Link, from: Option<u64>) -> Result<Body, Error> {
        Ok(Body { marks: Some(link.marks.clone()), ..self.open(&link.client, from).await? })
    }

    async fn open(&self, client: &Client, from: Option<u64>) -> Result<Body, Error> {
        retry(Patience::Brief, || self.try_to_open(client, from)).await
    }

    /// Only the first heartbeat proves a subscription: from 1.11.2 a refusal is a 200 and silence.
    async fn try_to_open(&self, client: &Client, from: Option<u64>) -> Result<Body, Error> {
        let needs = "access to the event stream: read-job and node read; \
                     before Nomad 1.9.6 a workload identity cannot have it, so use an ACL token";
        let mut request = Request::new(&["event", "stream"], needs)
            .with("namespace", &self.namespace)
            .with("index", from.unwrap_or(NEWEST));
        for &topic in
            Topic::VARIANTS.iter().filter(|&&topic| self.has_nodes || topic != Topic::Node)
        {
            request = request.with("topic", <&str>::from(topic));
        }
        let opening = async {
            let mut body = Body {
                response: client.stream(&request).await?,
                lines: Lines::new(SIZE_LIMIT),
                marks: None,
            };
            let heartbeat = body.next_line(FIRST_HEARTBEAT).await;
            Ok(matches!(heartbeat, Some(Line::Whole(line)) if wire::decode_live_frame(&line).is_ok())
                .then_some(body))
        };
        timeout(FIRST_HEARTBEAT, opening).await.unwrap_or(Ok(None))?.ok_or_else(|| {
            Error::Stream(
                "the event stream sent no heartbeat; check that the servers have enable_event_broker on, \
                 and that no proxy buffers the answer"
                    .into(),
            )
        })
    }
}

impl Body {
    /// `None` once the stream has ended or been silent for `patience`. An unfinished line, which is
    /// how Nomad sends errors and how it cuts off a slow reader, is dropped.
    async fn next_line(&mut self, patience: Duration) -> Option<Line> {
        loop {
            if let Some(line) = self.lines.next_line() {
                return Some(line);
            }
            let chunk = timeout(patience, self.response.chunk()).await.ok()?.ok()??;
            self.marks.iter().for_each(|marks| marks.note_chunk(&chunk));
            self.lines.push(chunk);
        }
    }
}

impl Stream {
    pub fn target(&self) -> Target {
        self.target.clone()
    }

    /// Keeps the events from the engine until it is dropped. Returns only if some were lost.
    pub async fn gather(&mut self, events: &mut Vec<Observation>) -> Error {
        while events.len() < MOST_GATHERED
            && let Some(line) = self.body.next_line(SILENCE).await
            && let Ok(frame) = self.take_in(line)
        {
            events.extend(frame.observations);
        }
        Error::Stream("its event stream could not be followed while it was listed".into())
    }

    /// Signals `gap` whenever events may have been missed. Returns why it could not resume.
    async fn follow(mut self, gap: Arc<Notify>) -> Error {
        let mut delays = backoff();
        let mut is_continuous = true;
        loop {
            if !is_continuous {
                self.link.stats.lock().gaps += 1;
                gap.notify_one();
            }
            let started = Instant::now();
            while let Some(line) = self.body.next_line(SILENCE).await {
                if self.pass_on(line).await.is_err() {
                    self.link.stats.lock().gaps += 1;
                    gap.notify_one();
                }
            }
            if started.elapsed() > STABLE {
                delays = backoff();
            }
            sleep(delays.next().unwrap_or(STABLE)).await;
            match self.resume().await {
                Ok(continuous) => is_continuous = continuous,
                Err(error) => return error,
            }
        }
    }

    /// Returns whether nothing was missed. Nomad starts at the requested index if it still has it,
    /// and silently elsewhere if not.
    async fn resume(&mut self) -> Result<bool, Error> {
        debug!(
            namespace = &*self.target.namespace,
            index = self.last_index,
            "resuming the event stream"
        );
        self.link.stats.lock().reconnects += 1;
        let expected = self.last_index;
        self.body = self.target.open_for(&self.link, expected).await?;
        let Some(first) = self.body.next_line(FIRST_FRAME).await else { return Ok(false) };
        Ok(self.pass_on(first).await.is_ok_and(|index| index.is_some() && index == expected))
    }

    /// Returns the frame's index, or an error if the whole frame was lost.
    async fn pass_on(&mut self, line: Line) -> Result<Option<u64>, ()> {
        let frame = self.take_in(line)?;
        if !frame.observations.is_empty() {
            self.link.tell(frame.observations).await;
        }
        Ok(frame.index)
    }

    fn take_in(&mut self, line: Line) -> Result<Frame, ()> {
        let frame = match line {
            Line::Whole(line) => wire::decode_live_frame(&line),
            Line::Oversized => Err(Malformed::oversized()),
        };
        let mut frame = frame.map_err(|cause| {
            self.link.stats.count_malformed(&[cause]);
            self.link.marks.note_lost_frame();
            // Resuming at the frame before this one would bring it back.
            self.last_index = None;
        })?;
        self.link.marks.note_frame(&frame);
        frame.observations.retain(|observation| match observation {
            Observation::Changed { object, .. } => self.scope.includes(object),
            _ => true,
        });
        self.link.stats.count_frame(&frame);
        for observation in &frame.observations {
            if let Observation::Changed { object: Object::Job(JobReport { key, .. }), .. }
            | Observation::JobDeleted { job: key, .. } = observation
                && !key.is_child()
            {
                self.link.streamed_jobs().insert(key.clone());
            }
        }
        self.last_index = frame.index.or(self.last_index);
        Ok(frame)
    }
}
