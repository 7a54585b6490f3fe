//! The one executor of the engine's effects, for `run`, `check`, `wait` and `replay`.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::archive::Archive;
use super::peer::Peer;
use super::storage::Saver;
use crate::engine::{
    Command, DeliveryOutcome, Effect, Engine, Event, Input, Rejection, Request, RequestId,
    Response, Route, View,
};
use crate::model::{CheckResult, LogTail, Message, Name, Observation, Time, WriteResult};
use crate::nomad::{self, Client};
use crate::notify::Worker;
use crate::telemetry::traces::Traces;

/// Hears every event, with the engine's time. It must not block a live watch.
pub trait Observer {
    fn observe(&mut self, event: &Event, now: Time) -> io::Result<()>;
}

pub struct Executor<O> {
    engine: Engine,
    pub observer: O,
    /// Without them nothing leaves the process, and every request is answered at once.
    pub connections: Option<Connections>,
    replies: BTreeMap<u64, oneshot::Sender<Result<(), Rejection>>>,
    commands: u64,
}

pub struct Connections {
    pub client: Client,
    pub peer: Peer,
    pub saver: Option<Saver>,
    pub archive: Option<Archive>,
    pub traces: Traces,
    /// With no feed, only another look can show what a write has done.
    pub looks_after_writing: bool,
    workers: BTreeMap<Name, mpsc::Sender<(RequestId, Message)>>,
    /// Bounded in effect, as the engine makes one request at a time of each.
    pub results: mpsc::UnboundedSender<Input>,
}

impl<O: Observer> Executor<O> {
    pub fn new(engine: Engine, observer: O, connections: Option<Connections>) -> Self {
        Self { engine, observer, connections, replies: BTreeMap::new(), commands: 0 }
    }

    pub fn view(&self) -> View<'_> {
        self.engine.view()
    }

    pub fn view_and_observer(&mut self) -> (View<'_>, &mut O) {
        (self.engine.view(), &mut self.observer)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.engine.next_deadline()
    }

    /// Leaves the judging to the next [`Self::handle`].
    pub fn take_in(&mut self, now: Time, input: Input) {
        self.engine.handle(now, input);
    }

    pub fn handle(&mut self, now: Time, input: Input) -> io::Result<()> {
        self.engine.handle(now, input);
        let mut answers = VecDeque::new();
        loop {
            // As from a network, an answer comes only once the engine has done all else.
            let Some(effect) = self.engine.poll() else {
                let Some(answer) = answers.pop_front() else { return Ok(()) };
                self.engine.handle(now, answer);
                continue;
            };
            match (effect, &self.connections) {
                (Effect::Event(event), _) => self.observer.observe(&event, now)?,
                (Effect::Reply(number, reply), _) => {
                    _ = self.replies.remove(&number).map(|it| it.send(reply))
                }
                (Effect::Trace(trace), connections) => {
                    _ = connections.as_ref().map(|it| it.traces.send(trace))
                }
                (Effect::Records(records), connections) => {
                    _ = connections
                        .as_ref()
                        .and_then(|it| it.archive.as_ref())
                        .map(|it| it.add(records))
                }
                (Effect::Request(id, request), Some(connections)) => connections.start(id, request),
                (Effect::Request(id, request), None) => {
                    answers.push_back(Input::Done(id, pretend(&request)))
                }
            }
        }
    }

    pub fn command(
        &mut self,
        now: Time,
        command: Command,
        reply: oneshot::Sender<Result<(), Rejection>>,
    ) -> io::Result<()> {
        self.commands += 1;
        self.replies.insert(self.commands, reply);
        self.hurry();
        self.handle(now, Input::Command(self.commands, command))
    }

    /// Something waits for the save that is under way.
    pub fn hurry(&self) {
        self.connections.iter().flat_map(|it| &it.saver).for_each(Saver::hurry);
    }
}

/// Every receiver accepts, and the engine's own picture is all that there is to look at.
fn pretend(request: &Request) -> Response {
    match request {
        Request::Deliver(..) => Response::Delivery(DeliveryOutcome::Delivered { reference: None }),
        Request::Look(_) => Response::Look(Ok(Vec::new())),
        Request::Checks(target) => {
            let result = CheckResult::Unanswered;
            Response::Checks(
                target.clone(),
                Observation::Checked { target: target.clone(), result }.into(),
            )
        }
        Request::Log(log) => Response::Log(log.clone(), Ok(LogTail::default())),
        Request::Write(_) => Response::Write(WriteResult::NotSent("nothing is connected".into())),
        Request::Save { .. } => Response::Save(Err("nothing is connected".into())),
    }
}

impl Connections {
    /// Also returns the results of requests, each to be handed to [`Executor::handle`].
    pub fn new(client: Client, peer: Peer) -> (Self, mpsc::UnboundedReceiver<Input>) {
        let (results, receiver) = mpsc::unbounded_channel();
        let (saver, archive, traces, looks_after_writing, workers) = Default::default();
        (
            Self { client, peer, saver, archive, traces, looks_after_writing, workers, results },
            receiver,
        )
    }

    /// A worker that is replaced still finishes the message that it has, and stays to end the alerts
    /// at its address.
    pub fn set_workers(&mut self, workers: Vec<(Route, Worker)>) {
        let start = |(route, mut worker): (Route, Worker)| {
            let key = route.key.clone();
            let (sender, mut messages) = mpsc::channel(1);
            let (results, traces, name) = (self.results.clone(), self.traces.clone(), key.clone());
            tokio::spawn(async move {
                while let Some((id, message)) = messages.recv().await {
                    let outcome = traces.delivery(&name, &message, worker.deliver(&message)).await;
                    _ = results.send(Input::Done(id, Response::Delivery(outcome)));
                }
            });
            [(route.former_key(), sender.clone()), (key, sender)]
        };
        let started = Vec::from_iter(workers.into_iter().flat_map(start));
        self.workers.extend(started);
    }

    fn start(&self, id: RequestId, request: Request) {
        let (client, results) = (self.client.clone(), self.results.clone());
        let send = move |input| _ = results.send(input);
        match request {
            Request::Deliver(receiver, message) => {
                let (cause, retry_after) = match self.workers.get(&receiver) {
                    Some(worker) if worker.try_send((id, message)).is_ok() => return,
                    Some(_) => ("it is being replaced".into(), Duration::from_secs(1)),
                    None => ("it is no longer configured".into(), Duration::from_mins(10)),
                };
                send(Input::Done(
                    id,
                    Response::Delivery(DeliveryOutcome::Failed { cause, retry_after }),
                ));
            }
            Request::Save { changes, is_urgent } => match &self.saver {
                Some(saver) => saver.save(id, changes, is_urgent),
                None => send(Input::Done(id, pretend(&Request::Save { changes, is_urgent }))),
            },
            Request::Look(object) => {
                let peer = self.peer.clone();
                tokio::spawn(async move {
                    let seen =
                        nomad::look(&client, &object).await.map_err(|error| error.to_string());
                    // Last, so that a halt also stops a round that is under way.
                    let guards =
                        peer.read(&client).await.map(&send).map_err(|error| format!("{error:#}"));
                    send(Input::Done(id, Response::Look(guards.and(seen))));
                });
            }
            Request::Checks(target) => {
                tokio::spawn(async move {
                    let answer = nomad::read_checks(&client, target.clone()).await;
                    send(Input::Done(id, Response::Checks(target, answer.into())));
                });
            }
            Request::Log(log) => {
                tokio::spawn(async move {
                    let tail = nomad::read_log(&client, &log).await;
                    send(Input::Done(id, Response::Log(log, tail)));
                });
            }
            Request::Write(action) => {
                let (traces, looks) = (self.traces.clone(), self.looks_after_writing);
                tokio::spawn(async move {
                    let result = traces.action(&action, nomad::perform(&client, &action)).await;
                    if looks {
                        send(Input::Observations(
                            nomad::look(&client, &action.object).await.unwrap_or_default(),
                        ));
                    }
                    send(Input::Done(id, Response::Write(result)));
                });
            }
        }
    }
}
