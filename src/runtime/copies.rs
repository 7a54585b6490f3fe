//! Keeps in touch with the other copies, and finds out whether they cover for this one.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Url;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info};

use super::Parts;
use crate::api::{Copies, CopyStatus, EngineHandle, Role, Standing};
use crate::http::{self, Advertisement, SecretUrl};
use crate::model::Cover;
use crate::nomad::{self, OwnJob};

const ROUND: Duration = Duration::from_secs(1);
const CHECK_IN: Duration = Duration::from_secs(15);
const ASK_AGAIN: Duration = Duration::from_secs(5);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// In that many rounds from a takeover, since any one can fail.
const INTRODUCTIONS: u32 = 3;
const ASKED_AT_ONCE: usize = 8;
pub const MOST_ASKED: usize = 31;

/// What is known of the others.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Others {
    pub cover: Cover,
    /// How many may be saying the same, as none has answered. `None` if that is not known.
    pub unheard: Option<usize>,
    /// One that does not answer may yet run, and have paged under the same key.
    pub may_have_paged: bool,
    /// How often one has stopped checking in.
    pub losses: u64,
}

pub struct Contact {
    pub own_url: String,
    pub group: String,
    pub job: Option<OwnJob>,
    pub engine: EngineHandle,
    pub checked_in: Arc<Copies>,
    pub parts: watch::Receiver<Parts>,
    pub others: watch::Sender<Others>,
}

impl Contact {
    pub async fn keep(self) -> Infallible {
        let (mut known, mut leader, mut last) = (BTreeSet::new(), None::<String>, None);
        let (mut due_at, mut last_count, mut has_said_so) = (Instant::now(), 0, false);
        let mut introductions = 0;
        loop {
            let (role, standing) = (self.engine.role(), self.engine.standing().await);
            let advertised = if let Role::Standby { leader } = role { leader } else { None };
            let state = Some((standing, advertised.clone()));
            if std::mem::replace(&mut last, state.clone()) == state && Instant::now() < due_at {
                sleep(ROUND).await;
                continue;
            }
            let (mut others, mut pause) = (*self.others.borrow(), ASK_AGAIN);
            introductions = if standing == Standing::Sees { introductions } else { 0 };
            others.cover = match standing {
                Standing::Sees => {
                    if introductions < INTRODUCTIONS {
                        introductions += 1;
                        _ = timeout(CHECK_IN, self.introduce()).await;
                    }
                    others.losses += u64::from(self.checked_in.forget_silent(CHECK_IN * 3));
                    (others.unheard, leader) = (Some(0), None);
                    known = self.checked_in.first().into_iter().collect();
                    Cover::None
                }
                Standing::StandsBy => {
                    let status = match advertised.filter(|it| self.is_proved(it)) {
                        Some(it) => self.call(leader.insert(it.url), true).await,
                        None => None,
                    };
                    let is_blind = status.as_ref().is_some_and(|it| it.standing != Standing::Sees);
                    if let Some(status) = status {
                        (known, others.unheard) = (status.copies.into_iter().collect(), Some(0));
                    }
                    pause = if is_blind { ASK_AGAIN } else { CHECK_IN };
                    if is_blind { Cover::Speaks } else { Cover::Sees }
                }
                Standing::Leads | Standing::CutOff => {
                    let callers = BTreeSet::from_iter(self.checked_in.first());
                    known.extend(callers.iter().cloned());
                    if others.unheard.is_none()
                        && let Some(listed) = self.list_in_nomad().await
                    {
                        (known, others.unheard) = (listed, Some(0));
                    }
                    let urls = leader.iter().chain(&callers).chain(known.difference(&callers));
                    let urls = urls.filter(|url| **url != self.own_url);
                    let urls = Vec::from_iter(urls.take(MOST_ASKED));
                    let cover = self.ask(&urls, standing).await;
                    others.unheard = others.unheard.map(|_| cover.map_or(urls.len(), |_| 0));
                    others.may_have_paged = cover.is_none()
                        && join_all(urls.iter().map(|url| may_run(url))).await.contains(&true);
                    cover.unwrap_or_default()
                }
            };
            let in_touch = known.iter().chain(&leader).filter(|url| **url != self.own_url);
            let count = BTreeSet::from_iter(in_touch).len();
            if std::mem::replace(&mut last_count, count) != count {
                debug!("in touch with {count} other copies");
            }
            let is_blind = matches!(standing, Standing::Leads | Standing::CutOff);
            if is_blind && others.cover == Cover::Sees && !std::mem::replace(&mut has_said_so, true)
            {
                info!("another copy sees Nomad, so this one pages nobody");
            }
            has_said_so &= is_blind;
            self.others.send_if_modified(|it| std::mem::replace(it, others) != others);
            due_at = Instant::now() + pause;
        }
    }

    fn is_proved(&self, leader: &Advertisement) -> bool {
        self.parts.borrow().access.tokens().next().is_none_or(|it| leader.is_proved_by(it))
    }

    /// For copies that have never had a leader, as when their policy does not allow the lock.
    async fn list_in_nomad(&self) -> Option<BTreeSet<String>> {
        let job = self.job.as_ref()?;
        let (client, (scheme, _)) =
            (self.parts.borrow().client.clone(), self.own_url.split_once("://")?);
        let addresses = nomad::copies_of(&client, job).await.ok()?;
        let urls = BTreeSet::from_iter(addresses.iter().map(|it| format!("{scheme}://{it}")));
        // Else the list is not of these copies, or they go by other addresses.
        urls.contains(&self.own_url).then_some(urls)
    }

    /// An upgrade gives every copy a new port, and one that is cut off meanwhile would know of none.
    async fn introduce(&self) -> Option<()> {
        let (job, (scheme, _)) = self.job.as_ref().zip(self.own_url.split_once("://"))?;
        let client = self.parts.borrow().client.clone();
        let addresses = nomad::copies_left_behind(&client, job, MOST_ASKED).await.ok()?;
        let call = async |address| {
            let url = format!("{scheme}://{address}");
            // Its port may have gone to another job.
            self.call(&url, false).await?;
            self.call(&url, true).await
        };
        join_all(addresses.iter().map(call)).await;
        Some(())
    }

    /// Of those that are cut off, the last leader speaks for all, or else the lowest address. `None`
    /// if none answers.
    async fn ask(&self, urls: &[&String], own: Standing) -> Option<Cover> {
        let cover = async |url: &&String| {
            Some(match self.call(url, false).await?.standing {
                Standing::Sees => Cover::Sees,
                Standing::StandsBy => Cover::Speaks,
                other if other == own && **url < self.own_url => Cover::Speaks,
                Standing::Leads if own == Standing::CutOff => Cover::Speaks,
                _ => Cover::None,
            })
        };
        let mut best = None;
        for batch in urls.chunks(ASKED_AT_ONCE) {
            best = join_all(batch.iter().map(cover)).await.into_iter().fold(best, Option::max);
            if best > Some(Cover::None) {
                break;
            }
        }
        best
    }

    /// No token is sent. To check in, it proves its own address with one.
    async fn call(&self, url: &str, checks_in: bool) -> Option<CopyStatus> {
        let mut url = url.parse::<SecretUrl>().ok()?.with_ending("", "/api/v1/copies");
        let request = {
            let parts = self.parts.borrow();
            let builder = http::builder(&mut url, &parts.access.trust).ok()?;
            let client = builder.no_proxy().timeout(http::TIMEOUT).build().ok()?;
            match checks_in {
                true => {
                    client.post(url).json(&Advertisement::new(&self.own_url, parts.access.tokens()))
                }
                false => client.get(url),
            }
        };
        let response = http::send(request.timeout(ANSWER_WITHIN), &[]).await.ok()?;
        http::read_json(response).await.ok().filter(|it: &CopyStatus| it.group == self.group)
    }
}

/// Unless its machine says that nothing listens there.
async fn may_run(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default());
    let address = format!("{host}:{}", port.unwrap_or_default());
    let connected = timeout(ANSWER_WITHIN, TcpStream::connect(address)).await;
    !matches!(connected, Ok(Err(error)) if error.kind() == ErrorKind::ConnectionRefused)
}
