//! How long each part of a listing took, for whoever traces it.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use crate::model::{Time, Topic};
use crate::nomad::Error;

#[derive(Debug, Default)]
pub struct ListingTimes {
    /// In order. Each ends where the next begins.
    pub topics: Vec<TopicTimes>,
    pub ended_at: Time,
    /// Why the last topic was not read to its end.
    pub failure: Option<String>,
}

#[derive(Debug)]
pub struct TopicTimes {
    pub topic: Topic,
    pub started_at: Time,
    pub pages: usize,
    pub objects: usize,
}

/// Is told of each listing when it ends. It must not block.
#[derive(Clone)]
pub struct ListingObserver(pub Arc<dyn Fn(&ListingTimes) + Send + Sync>);

impl fmt::Debug for ListingObserver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ListingObserver")
    }
}

/// Reports when dropped, since a listing is dropped halfway if the stream breaks.
pub(super) struct Stopwatch {
    times: ListingTimes,
    observer: Option<ListingObserver>,
}

impl Stopwatch {
    pub fn new(observer: Option<ListingObserver>) -> Self {
        let failure = Some("it was interrupted".into());
        Self { times: ListingTimes { failure, ..ListingTimes::default() }, observer }
    }

    pub fn begin(&mut self, topic: Topic) {
        let started_at = SystemTime::now().into();
        self.times.topics.push(TopicTimes { topic, started_at, pages: 0, objects: 0 });
    }

    pub fn count_page(&mut self, objects: usize) {
        if let Some(topic) = self.times.topics.last_mut() {
            topic.pages += 1;
            topic.objects += objects;
        }
    }

    pub fn fail(&mut self, error: &Error) {
        self.times.failure = Some(error.to_string());
    }

    pub fn finish(mut self) {
        self.times.failure = None;
    }
}

impl Drop for Stopwatch {
    fn drop(&mut self) {
        self.times.ended_at = SystemTime::now().into();
        self.observer.iter().for_each(|observer| observer.0(&self.times));
    }
}
