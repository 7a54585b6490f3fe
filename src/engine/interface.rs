//! What goes into the engine, and what comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::dispatch::{DeliveryOutcome, Silence};
use super::event::Event;
use super::remedy::Halt;
use super::settings::Settings;
use crate::model::{
    Acknowledgement, Action, ActionObject, Changes, CheckTarget, Cover, Id, ImpairmentKind, Ledger,
    LogTail, Message, Name, Observation, Precedent, Record, Sight, TaskLog, Trace, WriteResult,
};

/// How an engine begins. By default it watches a live cluster, keeps no ledger, and takes restarts
/// from before its start as history.
#[derive(Default)]
pub struct Start {
    /// It is to read a raw event stream, which is taken to be complete.
    pub is_raw_stream: bool,
    /// Where it carries on from.
    pub ledger: Ledger,
    /// The least time from one save to the next, if a ledger is kept.
    pub save_interval: Option<Duration>,
    pub makes_traces: bool,
    pub keeps_history: bool,
    /// It has taken the lead among several copies.
    pub is_elected: bool,
    /// Nothing is asked about checks, since a capture brings the results.
    pub is_replay: bool,
    /// It looks once, and takes no action before [`Command::Fix`].
    pub is_by_hand: bool,
    /// It watches so little that it can ask about checks more often.
    pub is_for_one_job: bool,
}

pub enum Input {
    /// One frame or list page, whole.
    Observations(Vec<Observation>),
    Time,
    /// All state is kept, and everything is judged again. The cluster's name must not change.
    Settings(Box<Settings>),
    Leadership(Leadership),
    /// The clock has been set forward by this much, and no time has passed.
    Leap(Duration),
    Cover(Cover),
    /// Another copy is out of touch. It may say that it is blind, and never take that back.
    CopyLost,
    /// With what is wrong, or `None` once that is mended.
    Impairment(ImpairmentKind, Option<String>),
    /// The ledger of the service that runs beside `check`, whose guards hold for both.
    ServiceLedger(Ledger),
    /// The ledger of `check --fix`, whose attempts count against the same limits.
    FixesLedger(Ledger),
    /// For nodes that cannot be read.
    NodeNames(BTreeMap<Id, Name>),
    /// From the history.
    Precedents(Vec<Precedent>),
    /// Answered by [`Effect::Reply`] with the same number.
    Command(u64, Command),
    Done(RequestId, Response),
    /// Nothing more is begun, and what is unsaved is saved at once.
    Stop,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Leadership {
    #[default]
    Leading,
    /// The engine is blind for this reason, and says nothing but that.
    InDoubt(Sight),
    /// Another process leads.
    Lost,
}

pub enum Command {
    AddSilence(Box<Silence>),
    EndSilence(Name),
    /// Takes on the incidents with these IDs.
    Acknowledge(BTreeSet<Name>, Acknowledgement),
    Withdraw {
        incidents: BTreeSet<Name>,
        by: Option<String>,
        comment: Option<String>,
    },
    /// Sets the kill switch. It also stops an action that is decided and not yet sent.
    Halt(Halt),
    Resume {
        by: Option<String>,
        comment: Option<String>,
    },
    /// Tries each of these once, and records that in the ledger of earlier fixes.
    Fix(Vec<Action>, Ledger),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    TooManySilences,
    NoSuchSilence,
    NoSuchIncident,
    NotLeading,
    /// It is in force, but a restart would undo it.
    Unsaved,
}

pub enum Effect {
    Event(Box<Event>),
    Trace(Trace),
    Records(Vec<Record>),
    /// Comes once the command's change is saved.
    Reply(u64, Result<(), Rejection>),
    /// To be answered by [`Input::Done`], sooner or later. The engine goes on meanwhile.
    Request(RequestId, Request),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(super) u64);

#[derive(Debug)]
pub enum Request {
    /// A receiver, by its route's key, gets one message at a time.
    Deliver(Name, Message),
    Look(ActionObject),
    Checks(CheckTarget),
    Log(TaskLog),
    Write(Action),
    /// One at a time. Changes that could not be saved go along with the next.
    Save {
        changes: Changes,
        is_urgent: bool,
    },
}

pub enum Response {
    Delivery(DeliveryOutcome),
    Look(Result<Vec<Observation>, String>),
    Checks(CheckTarget, Box<Observation>),
    /// The error is a refusal. A log that cannot be read for any other reason is empty.
    Log(TaskLog, Result<LogTail, String>),
    Write(WriteResult),
    Save(Result<(), String>),
}
