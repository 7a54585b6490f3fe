//! Counts how often each number occurs.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

#[derive(Debug, Default)]
pub struct Bag(BTreeMap<u32, u32>);

impl Bag {
    pub fn insert(&mut self, number: u32) {
        *self.0.entry(number).or_default() += 1;
    }

    pub fn remove(&mut self, number: u32) {
        match self.0.entry(number) {
            Entry::Occupied(last) if *last.get() == 1 => _ = last.remove(),
            entry => _ = entry.and_modify(|count| *count -= 1),
        }
    }

    pub fn contains(&self, number: u32) -> bool {
        self.0.contains_key(&number)
    }

    pub fn distinct(&self) -> usize {
        self.0.len()
    }
}
