//! A task group's allocations, counted as they change so that no rule has to scan them.

use std::collections::BTreeMap;

use strum::EnumCount;

use super::allocation::{Allocation, AllocationPhase};
use crate::model::{Id, PlacementFailure, Time};

#[derive(Debug, Default)]
pub struct Group {
    allocations: BTreeMap<Id, Box<Allocation>>,
    counts: [u32; AllocationPhase::COUNT],
    pub unplaced: Option<Box<Unplaced>>,
}

/// The scheduler's last failure to place this group, with nothing placed since.
#[derive(Debug)]
pub struct Unplaced {
    pub failure: PlacementFailure,
    pub evaluation: Id,
    /// When this run of failures began.
    pub since: Time,
    pub index: u64,
}

impl Group {
    pub fn count(&self, phase: AllocationPhase) -> u32 {
        self.counts[phase as usize]
    }

    pub fn allocation(&self, id: &Id) -> Option<&Allocation> {
        self.allocations.get(id).map(Box::as_ref)
    }

    pub fn allocations(&self) -> impl Iterator<Item = (&Id, &Allocation)> + Clone {
        self.allocations.iter().map(|(id, allocation)| (id, allocation.as_ref()))
    }

    pub fn len(&self) -> usize {
        self.allocations.len()
    }

    pub(super) fn mark_rescheduled(&mut self, id: &Id) {
        if let Some(allocation) = self.allocations.get_mut(id) {
            allocation.rescheduled = true;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.allocations.is_empty() && self.unplaced.is_none()
    }

    pub(super) fn take(&mut self, id: &Id) -> Option<Box<Allocation>> {
        let allocation = self.allocations.remove(id)?;
        self.counts[allocation.state.phase() as usize] -= 1;
        Some(allocation)
    }

    /// `id` must not be in the group: [`Self::take`] it first.
    pub(super) fn put(&mut self, id: Id, allocation: Box<Allocation>) {
        self.counts[allocation.state.phase() as usize] += 1;
        self.unplaced.take_if(|unplaced| allocation.create_index > unplaced.index);
        self.allocations.insert(id, allocation);
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&Allocation) -> bool) {
        self.allocations.retain(|_, allocation| {
            let kept = keep(allocation);
            self.counts[allocation.state.phase() as usize] -= u32::from(!kept);
            kept
        });
    }
}
