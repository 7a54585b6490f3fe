//! A stream that loses, repeats and reorders frames, and listings that are read a page at a time
//! while the cluster moves on.

use std::collections::VecDeque;

use fastrand::Rng;

use super::nomad::{Nomad, id_of};
use crate::model::*;

type Batch = Vec<Observation>;

#[derive(Default)]
pub struct Stream {
    /// Published, and neither delivered nor lost.
    waiting: VecDeque<Batch>,
    published: Vec<Batch>,
}

impl Stream {
    pub fn extend(&mut self, frames: Vec<Batch>) {
        self.waiting.extend(frames.iter().cloned());
        self.published.extend(frames);
    }

    /// As a server does after a restart.
    pub fn republish(&mut self, count: usize) {
        let from = self.published.len().saturating_sub(count);
        self.published[from..]
            .iter()
            .rev()
            .for_each(|frame| self.waiting.push_front(frame.clone()));
    }

    pub fn is_caught_up(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn next(&mut self) -> Option<Batch> {
        self.waiting.pop_front()
    }

    pub fn out_of_turn(&mut self, random: &mut Rng) -> Option<Batch> {
        self.waiting.remove(random.choice(0..self.waiting.len())?)
    }

    /// Any frame so far, but mostly a recent one.
    pub fn repeat(&self, random: &mut Rng) -> Option<Batch> {
        let reach = if random.bool() { 12 } else { usize::MAX };
        random.choice(self.published.iter().rev().take(reach)).cloned()
    }
}

/// In the order in which the real feed lists them.
pub const TOPICS: [Topic; 5] =
    [Topic::Node, Topic::Job, Topic::Evaluation, Topic::Allocation, Topic::Deployment];

#[derive(Default)]
pub struct Listing {
    topics_read: usize,
    after: Option<Id>,
    indexes: ListIndexes,
    /// Read from Nomad, and on its way to the engine.
    page: Option<Batch>,
}

pub enum Progress {
    Read,
    Page(Batch),
    Finished(ListIndexes),
}

impl Listing {
    pub fn advance(&mut self, nomad: &Nomad, page_size: usize) -> Progress {
        if let Some(page) = self.page.take() {
            return Progress::Page(page);
        }
        let Some(&topic) = TOPICS.get(self.topics_read) else {
            return Progress::Finished(self.indexes);
        };
        if self.after.is_none() {
            self.indexes[topic] = nomad.indexes[topic];
        }
        let mut objects: Vec<_> = nomad
            .objects()
            .filter(|(_, it)| it.topic() == topic && Some(id_of(it)) > self.after)
            .collect();
        objects.sort_by_key(|(_, it)| id_of(it));
        self.after = (objects.len() > page_size).then(|| id_of(&objects[page_size - 1].1));
        self.topics_read += usize::from(self.after.is_none());
        let page = objects.into_iter().take(page_size);
        self.page =
            Some(page.map(|(index, object)| Observation::Listed { index, object }).collect());
        Progress::Read
    }
}
