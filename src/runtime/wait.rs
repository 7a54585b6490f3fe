//! Reads one job again and again, until the engine has a verdict on it.

use std::io;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::executor::{Connections, Executor, Observer};
use super::peer::Peer;
use super::{BATCHES_QUEUED, now};
use crate::config::Config;
use crate::consul::{self, Consul};
use crate::engine::{Engine, Event, Input, Settings, Standing, Start, Waiter};
use crate::model::text::listed;
use crate::model::{
    Elapsed, Goal, JobKey, Observation, Sight, Time, Verdict, VerdictKind, VerdictReason,
};
use crate::nomad::{self, Client, Error, JobReading};

const REST: Duration = Duration::from_secs(1);
/// A job that takes long to read rests this many times as long.
const REST_PER_READING: u32 = 3;
const LONGEST_OUTAGE: Duration = Duration::from_mins(2);
const WARNING_REPEATED: Duration = Duration::from_secs(30);
/// A reading gets this long, however near the timeout is.
const SHORTEST_READING: Duration = Duration::from_secs(10);

pub struct WaitOptions {
    /// Its job has the namespace to try first.
    pub goal: Goal,
    pub is_namespace_given: bool,
    pub timeout: Duration,
    pub reads_logs: bool,
}

/// Whoever shows a wait.
pub trait Audience {
    fn show(&mut self, job: &JobKey, standing: &Standing);
    fn warn(&mut self, warning: &str);
}

struct Wait<'a, A> {
    options: WaitOptions,
    audience: &'a mut A,
    client: Client,
    deadline: Instant,
    /// While Nomad is away.
    away_since: Option<Instant>,
    warned_at: Instant,
}

impl Observer for Waiter {
    fn observe(&mut self, event: &Event, _: Time) -> io::Result<()> {
        if let Event::Cluster(change) = event {
            self.note(change);
        }
        Ok(())
    }
}

/// An error means that it could not look.
pub async fn wait(
    config: &Config,
    options: WaitOptions,
    audience: &mut impl Audience,
) -> Result<Verdict> {
    let client = Client::new(config.connection()?)?;
    let deadline = Instant::now() + options.timeout;
    let mut wait =
        Wait { options, audience, client, deadline, away_since: None, warned_at: Instant::now() };
    loop {
        let (client, options) = (&wait.client, &wait.options);
        match wait.in_time(find(client, &options.goal.job, options.is_namespace_given)).await {
            Ok(Ok((job, reading))) => {
                wait.options.goal.job = job;
                return wait.follow(config, reading).await;
            }
            Ok(Err(why)) => return Ok(Verdict::plain(VerdictReason::NotFound, why)),
            Err(error) => sleep(wait.bear(&error)?).await,
        }
    }
}

/// The job as it is named, else as `NAMESPACE/ID`. A job file can name a namespace that the caller
/// does not, so without one a namesake elsewhere must not be taken for the job.
async fn find(
    client: &Client,
    job: &JobKey,
    is_namespace_given: bool,
) -> Result<Result<(JobKey, JobReading), String>, Error> {
    let namesakes =
        if is_namespace_given { Vec::new() } else { nomad::jobs_named(client, &job.id).await? };
    if namesakes.len() > 1 {
        let namespaces = listed(namesakes.iter().map(|it| &it.namespace), 10);
        return Ok(Err(format!(
            "there is a job {} in each of {namespaces}; give --namespace",
            job.id
        )));
    }
    let split =
        job.id.split_once('/').filter(|(namespace, id)| !namespace.is_empty() && !id.is_empty());
    let split = split.map(|(namespace, id)| JobKey::new(namespace, id));
    let (mut missing, mut refusal) = (None, None);
    for job in [namesakes.first().unwrap_or(job).clone()].into_iter().chain(split) {
        match nomad::read_job(client, &job).await {
            Ok(Some(reading)) => return Ok(Ok((job, reading))),
            Ok(None) => missing = missing.or(Some(job)),
            Err(error @ Error::Forbidden(_)) => refusal = refusal.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    let JobKey { namespace, id } = match (missing, refusal) {
        (None, Some(error)) => return Err(error),
        (missing, _) => missing.unwrap_or(job.clone()),
    };
    Ok(Err(format!("there is no job {id} in namespace {namespace}")))
}

impl<A: Audience> Wait<'_, A> {
    async fn follow(&mut self, config: &Config, mut reading: JobReading) -> Result<Verdict> {
        let job = self.options.goal.job.clone();
        let settings = Settings {
            tuning: Waiter::tuning(),
            remediation: Default::default(),
            ..config.engine()
        };
        let settings = Settings { evidence: settings.evidence.without_jobs(), ..settings };
        let engine =
            Engine::new(settings, Start { is_for_one_job: true, ..Start::default() }, now());
        let (connections, mut results) = Connections::new(self.client.clone(), Peer::fixes(config));
        let mut executor =
            Executor::new(engine, Waiter::new(self.options.goal.clone()), Some(connections));
        let (sender, mut from_consul) = mpsc::channel(BATCHES_QUEUED);
        let (mut sender, mut rest) = (Some(sender), REST);
        loop {
            let JobReading { observations, scheduling, node_names } = reading;
            if self.away_since.take().is_some() {
                self.audience.warn("Nomad answers again");
            }
            executor.take_in(now(), Input::NodeNames(node_names));
            executor.handle(now(), Input::Observations(observations))?;
            let (view, waiter) = executor.view_and_observer();
            let Some(standing) = view.standing(waiter, scheduling) else {
                bail!("Nomad answered with something other than job {}", job.id)
            };
            self.audience.show(&job, &standing);
            if standing.is_final || (Instant::now() >= self.deadline && !standing.is_confirming) {
                return Ok(self.conclude(&executor, standing).await);
            }
            if let Some(sender) = sender.take() {
                tokio::spawn(consul::watch(consul_if_needed(config, &executor, &job)?, sender));
            }

            let mut next_at = (Instant::now() + rest).min(self.deadline.max(Instant::now() + REST));
            reading = loop {
                let due = executor.next_deadline().map_or(REST, |at| at.since(now()));
                let input = tokio::select! {
                    biased;
                    () = sleep_until(next_at) => {
                        let asked_at = Instant::now();
                        let answer = self.in_time(nomad::read_job(&self.client, &job)).await;
                        rest = REST.max(asked_at.elapsed() * REST_PER_READING).min(LONGEST_OUTAGE / 8);
                        match answer {
                            Ok(Some(reading)) => break reading,
                            Ok(None) => {
                                let why = format!("job {} has been purged", job.id);
                                return Ok(Verdict::plain(VerdictReason::NotFound, why));
                            }
                            Err(error) => {
                                next_at = Instant::now() + self.bear(&error)?;
                                executor.observer.lose_sight();
                                let blind = Sight::Blind { reason: error.blindness(), detail: error.to_string() };
                                Input::Observations(vec![Observation::Sight(blind)])
                            }
                        }
                    }
                    Some(result) = results.recv() => result,
                    Some(batch) = from_consul.recv() => Input::Observations(batch),
                    () = sleep(due) => Input::Time,
                };
                executor.handle(now(), input)?;
            };
        }
    }

    async fn in_time<T>(&self, read: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        let limit = self.deadline.max(Instant::now() + SHORTEST_READING);
        timeout_at(limit, read).await.unwrap_or_else(|_| {
            let address = self.client.address().to_string();
            Err(Error::Unreachable {
                address,
                cause: "it did not answer in time".into(),
                was_sent: true,
            })
        })
    }

    /// Returns how long to rest before the next try, unless there is to be none.
    fn bear(&mut self, error: &Error) -> Result<Duration> {
        let now = Instant::now();
        let is_due = self.away_since.is_none() || self.warned_at + WARNING_REPEATED <= now;
        let until = self.deadline.min(*self.away_since.get_or_insert(now) + LONGEST_OUTAGE);
        if !error.is_outage() || until <= now {
            bail!("{error}");
        }
        if is_due {
            self.warned_at = now;
            self.audience
                .warn(&format!("{error}; trying again for up to {}", Elapsed(until - now)));
        }
        Ok(REST.max(error.retry_after()).min(until - now))
    }

    async fn conclude(&mut self, executor: &Executor<Waiter>, standing: Standing) -> Verdict {
        let mut verdict = standing.verdict;
        if !standing.is_final {
            verdict.summary += &format!("; gave up after {}", Elapsed(self.options.timeout));
        }
        let log = verdict.steps.0.iter().find_map(|step| step.log.as_deref());
        if self.options.reads_logs
            && verdict.reason.kind() != VerdictKind::Succeeded
            && let Some(log) = log
        {
            match nomad::read_log(&self.client, log)
                .await
                .map(|tail| executor.view().attachment(log, tail))
            {
                Ok(Some(attachment)) => verdict.attachments.push(attachment),
                Ok(None) => {
                    self.audience.warn(&format!("the log of task {} is empty or gone", log.task))
                }
                Err(refusal) => self.audience.warn(&refusal),
            }
        }
        verdict
    }
}

fn consul_if_needed(
    config: &Config,
    executor: &Executor<Waiter>,
    job: &JobKey,
) -> Result<Option<Consul>> {
    let mut groups = executor.view().spec_of(job).into_iter().flat_map(|it| &it.groups);
    match groups.any(|it| it.checks.as_ref().is_some_and(|it| it.in_consul)) {
        true => config.consul(),
        false => Ok(None),
    }
}
