//! A task group's allocations, counted as they change so that no rule has to scan them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use strum::EnumCount;

use super::allocation::AllocationPhase::{Disconnected, Paused, Pending, Running, Stopping};
use super::allocation::{Allocation, AllocationPhase, AllocationState};
use super::bag::Bag;
use super::health::{Answers, Checks};
use super::overflow::Watermark;
use super::sighting::Stamp;
use crate::model::{AllocationReport, Id, PlacementFailure, Time};

#[derive(Debug, Default)]
pub struct Group {
    allocations: BTreeMap<Id, Box<Allocation>>,
    census: Box<Census>,
    pub unplaced: Option<Box<Unplaced>>,
    /// When Nomad's checks of one of its allocations were last seen to begin failing.
    pub last_began_failing_at: Time,
    /// The servers' time by which the allocations that only their nodes date had gone down.
    pub down_by: Time,
    pub(super) forgotten_to: Watermark,
}

#[derive(Debug, Default)]
struct Census {
    counts: [u32; AllocationPhase::COUNT],
    /// Disconnected while they served.
    unheard: u32,
    /// Pending or stopping.
    unsettled: BTreeSet<Id>,
    /// Of the live allocations.
    slots: Bag,
    /// Of those that have not ended, as hashes.
    nodes: Bag,
    answers: Answers,
    /// The latest listing during which any was stored, and how many were.
    listed: (u32, usize),
}

/// The scheduler's last failure to place this group, with nothing placed since. Only
/// [`Job::placement_failure`](super::Job::placement_failure) tells whether it still holds.
#[derive(Debug)]
pub struct Unplaced {
    pub failure: PlacementFailure,
    pub evaluation: Id,
    /// When this run of failures began.
    pub since: Time,
    pub index: u64,
    /// How many listings had begun when it was stored.
    pub(super) listing: u32,
}

impl Group {
    pub fn count(&self, phase: AllocationPhase) -> u32 {
        self.census.counts[phase as usize]
    }

    pub fn live(&self) -> u32 {
        self.count(Pending) + self.count(Running) + self.count(Paused)
    }

    /// Those that nobody should miss.
    pub fn present(&self) -> u32 {
        self.count(Running) + self.count(Paused) + self.census.unheard
    }

    /// Whether an allocation has failed and not been replaced.
    pub fn has_failed(&self) -> bool {
        self.allocations()
            .any(|(_, it)| matches!(it.state, AllocationState::Failed { wanted: true, .. }))
    }

    pub fn not_ended(&self) -> u32 {
        self.live() + self.count(Disconnected) + self.count(Stopping)
    }

    pub fn allocation(&self, id: &Id) -> Option<&Allocation> {
        self.allocations.get(id).map(Box::as_ref)
    }

    pub fn allocations(&self) -> impl Iterator<Item = (&Id, &Allocation)> + Clone {
        self.allocations.iter().map(|(id, allocation)| (id, allocation.as_ref()))
    }

    /// Each once, beginning with the one after `id`.
    pub fn allocations_after(&self, id: &Id) -> impl Iterator<Item = (&Id, &Allocation)> {
        let later = self.allocations.range((Bound::Excluded(id), Bound::Unbounded));
        later.chain(self.allocations.range(..=id)).map(|(id, allocation)| (id, allocation.as_ref()))
    }

    pub(super) fn answers(&self) -> &Answers {
        &self.census.answers
    }

    /// Leaves earlier answers about checks out of the counts.
    pub(super) fn count_answers_from(&mut self, since: Time) {
        if self.census.answers.since != since {
            self.census.answers = Answers::from(since);
            self.allocations.values().for_each(|it| self.census.answers.count(it, 1));
        }
    }

    pub(super) fn change_checks<T>(
        &mut self,
        id: &Id,
        change: impl FnOnce(&mut Checks) -> T,
    ) -> Option<T> {
        let allocation = self.allocations.get_mut(id)?;
        self.census.answers.count(allocation, -1);
        let result = change(allocation.checks.get_or_insert_default());
        self.census.answers.count(allocation, 1);
        Some(result)
    }

    pub(super) fn turn_back(&mut self, now: Time) {
        self.census.answers = Answers::from(self.census.answers.since.min(now));
        for allocation in self.allocations.values_mut() {
            allocation.checks.iter_mut().for_each(|checks| checks.turn_back(now));
            self.census.answers.count(allocation, 1);
        }
        self.last_began_failing_at = self.last_began_failing_at.min(now);
        self.down_by = self.down_by.min(now);
    }

    /// Those that are pending or stopping.
    pub fn unsettled(&self) -> impl Iterator<Item = (&Id, &Allocation)> {
        self.census.unsettled.iter().filter_map(|id| Some((id, self.allocation(id)?)))
    }

    /// Whether [`Self::remaining_on`] is worth asking.
    pub(super) fn may_be_on(&self, node: &Id) -> bool {
        self.census.nodes.contains(hash_of(node))
    }

    /// Those on the node that have not ended.
    pub fn remaining_on(&self, node: &Id) -> Vec<(&Id, &Allocation)> {
        if !self.may_be_on(node) {
            return Vec::new();
        }
        let on_node = self.allocations().filter(|(_, it)| it.node == *node);
        on_node.filter(|(_, it)| it.state.ended_at().is_none()).collect()
    }

    /// Whether two live allocations have the same number in their names.
    pub fn has_shared_slot(&self) -> bool {
        self.census.slots.distinct() < self.live() as usize
    }

    pub fn len(&self) -> usize {
        self.allocations.len()
    }

    pub(super) fn mark_rescheduled(&mut self, id: &Id) {
        if let Some(allocation) = self.allocations.get_mut(id) {
            allocation.rescheduled = true;
        }
    }

    /// Returns whether `report` says nothing new, in which case only the stamp had to change. With
    /// `takes_ended`, that can also be so of one that was replaced and has stopped.
    pub(super) fn confirm(
        &mut self,
        report: &AllocationReport,
        stamp: Stamp,
        takes_ended: bool,
    ) -> bool {
        // It has yet to clear an older failure to place, which this listing has brought back.
        if self.found_room_for(report) {
            return false;
        }
        let stored = self.allocations.get_mut(&report.id);
        let same =
            stored.filter(|it| it.stamp.index == stamp.index && it.is_still(report, takes_ended));
        let Some(allocation) = same else { return false };
        self.census.remove_stamp(std::mem::replace(&mut allocation.stamp, stamp));
        self.census.add_stamp(stamp);
        true
    }

    /// Whether each allocation was stored or confirmed during that listing.
    pub(super) fn is_all_from(&self, listing: u32) -> bool {
        self.census.listed == (listing, self.len())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.allocations.is_empty() && self.unplaced.is_none()
    }

    pub(super) fn take(&mut self, id: &Id) -> Option<Box<Allocation>> {
        let allocation = self.allocations.remove(id)?;
        self.census.remove(id, &allocation);
        Some(allocation)
    }

    /// `id` must not be in the group: [`Self::take`] it first.
    pub(super) fn put(&mut self, id: Id, allocation: Box<Allocation>) {
        self.census.add(&id, &allocation);
        self.allocations.insert(id, allocation);
    }

    /// Whether it was placed after the failure to place that is on record.
    pub(super) fn found_room_for(&self, report: &AllocationReport) -> bool {
        self.unplaced.as_ref().is_some_and(|unplaced| report.create_index > unplaced.index)
    }

    pub(super) fn change_each(&mut self, change: impl Fn(&mut Allocation)) {
        for (id, allocation) in &mut self.allocations {
            self.census.remove(id, allocation);
            change(allocation);
            self.census.add(id, allocation);
        }
    }

    pub(super) fn retain(&mut self, mut keep: impl FnMut(&Id, &Allocation) -> bool) {
        self.allocations.retain(|id, allocation| {
            let kept = keep(id, allocation);
            if !kept {
                self.census.remove(id, allocation);
            }
            kept
        });
    }
}

impl Census {
    fn add_stamp(&mut self, Stamp { listing, .. }: Stamp) {
        self.listed = self.listed.max((listing, 0));
        self.listed.1 += usize::from(listing == self.listed.0);
    }

    fn remove_stamp(&mut self, Stamp { listing, .. }: Stamp) {
        self.listed.1 -= usize::from(listing == self.listed.0);
    }

    fn add(&mut self, id: &Id, allocation: &Allocation) {
        let Allocation { state, slot, node, .. } = allocation;
        self.add_stamp(allocation.stamp);
        self.answers.count(allocation, 1);
        self.unheard += u32::from(allocation.may_serve_unheard());
        self.counts[state.phase() as usize] += 1;
        if matches!(state.phase(), Pending | Stopping) {
            self.unsettled.insert(id.clone());
        }
        if state.is_live() {
            self.slots.insert(*slot);
        }
        if state.ended_at().is_none() {
            self.nodes.insert(hash_of(node));
        }
    }

    fn remove(&mut self, id: &Id, allocation: &Allocation) {
        let Allocation { state, slot, node, .. } = allocation;
        self.remove_stamp(allocation.stamp);
        self.answers.count(allocation, -1);
        self.unheard -= u32::from(allocation.may_serve_unheard());
        self.counts[state.phase() as usize] -= 1;
        self.unsettled.remove(id);
        if state.is_live() {
            self.slots.remove(*slot);
        }
        if state.ended_at().is_none() {
            self.nodes.remove(hash_of(node));
        }
    }
}

/// A sixth of an ID's size. A collision costs only a needless scan.
fn hash_of(node: &Id) -> u32 {
    node.fingerprint() as u32
}
