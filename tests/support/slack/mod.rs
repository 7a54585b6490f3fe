//! A strict fake of one Slack channel, reached by an incoming webhook or through the Web API.

mod limits;

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Call, Endpoint, Reply, wait_for};

pub const BOT_TOKEN: &str = "xoxb-only-for-tests";
pub const HOOK_PATH: &str = "/services/T0/B0/secret-part-of-the-hook";
const CHANNEL_NAME: &str = "#alerts";
const CHANNEL_ID: &str = "C0ALERTS";
const EDITS_PER_MINUTE: usize = 50;

pub struct Slack {
    endpoint: Endpoint,
    channel: Arc<Mutex<Channel>>,
}

#[derive(Clone, Debug, Default)]
pub struct Channel {
    pub posts: Vec<Post>,
    last_post_at: Option<Instant>,
    edits: Vec<Instant>,
    edit_refusal: Option<&'static str>,
    breaches: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Post {
    ts: String,
    /// As last edited.
    pub message: Value,
    pub replies: Vec<Value>,
}

impl Slack {
    pub fn start() -> Self {
        let channel = Arc::new(Mutex::new(Channel::default()));
        let shared = Arc::clone(&channel);
        let endpoint = Endpoint::start(move |call| {
            let mut channel = shared.lock().unwrap();
            channel.accept(call).unwrap_or_else(|breach| {
                channel.breaches.push(format!("{breach:#} in {:.2000}", call.body));
                Reply::new(400, "invalid_payload")
            })
        });
        Self { endpoint, channel }
    }

    pub fn hook_url(&self) -> String {
        format!("{}{HOOK_PATH}", self.url())
    }

    pub fn hook_config(&self) -> String {
        let url = self.hook_url();
        format!("[[receivers]]\nname = 'hook'\nkind = 'slack'\nurl = '{url}'\ngroup_wait = '0s'")
    }

    pub fn bot_config(&self) -> String {
        format!(
            "[[receivers]]\nname = 'bot'\nkind = 'slack'\nurl = '{}/api'\n\
             token = '{BOT_TOKEN}'\nchannel = '{CHANNEL_NAME}'\ngroup_wait = '0s'",
            self.url()
        )
    }

    /// How the Web API fails: under HTTP 200.
    pub fn error(code: &str) -> Reply {
        Reply::new(200, json!({"ok": false, "error": code}))
    }

    pub fn refuse_next_edit(&self, code: &'static str) {
        self.channel.lock().unwrap().edit_refusal = Some(code);
    }

    /// Allows the next post at once, since a new process cannot know when the last one posted.
    pub fn forget_pace(&self) {
        self.channel.lock().unwrap().last_post_at = None;
    }

    /// Fails the test if any call so far broke the contract.
    #[track_caller]
    pub fn posts(&self) -> Vec<Post> {
        let channel = self.channel.lock().unwrap().clone();
        assert!(channel.breaches.is_empty(), "Slack objects: {:#?}", channel.breaches);
        channel.posts
    }

    #[track_caller]
    pub fn wait_for(&self, what: &str, done: impl Fn(&[Post]) -> bool) -> Vec<Post> {
        wait_for(&format!("{what} in Slack"), || self.posts(), |posts| done(posts))
    }

    #[track_caller]
    pub fn wait_for_posts(&self, count: usize) -> Vec<Post> {
        self.wait_for(&format!("{count} posts"), |posts| posts.len() >= count)
    }
}

impl Deref for Slack {
    type Target = Endpoint;

    fn deref(&self) -> &Endpoint {
        &self.endpoint
    }
}

impl Post {
    pub fn headline(&self) -> &str {
        self.message["blocks"][0]["text"]["text"].as_str().unwrap_or_default()
    }

    /// Whether its blocks hold the text, which must need no escaping in JSON.
    pub fn shows(&self, text: &str) -> bool {
        self.message["blocks"].to_string().contains(text)
    }
}

impl Channel {
    fn accept(&mut self, call: &Call) -> Result<Reply> {
        ensure!(call.method == "POST", "not a POST");
        ensure!(call.header("Content-Type").starts_with("application/json"), "not sent as JSON");
        let message = call.json();
        limits::check(&message)?;
        if call.uri.path() == HOOK_PATH {
            return self.post(message, call.at).map(|_| Reply::new(200, "ok"));
        }
        ensure!(call.header("Authorization") == format!("Bearer {BOT_TOKEN}"), "invalid_auth");
        let ts = match call.uri.path() {
            "/api/chat.postMessage" => {
                let channel = message["channel"].as_str().unwrap_or_default();
                ensure!([CHANNEL_NAME, CHANNEL_ID].contains(&channel), "channel_not_found");
                self.post(message, call.at)?
            }
            "/api/chat.update" => match self.edit_refusal.take() {
                Some(code) => return Ok(Slack::error(code)),
                None => self.edit(message, call.at)?,
            },
            path => bail!("no such path as {path}"),
        };
        Ok(Reply::new(200, json!({"ok": true, "channel": CHANNEL_ID, "ts": ts})))
    }

    fn post(&mut self, message: Value, at: Instant) -> Result<String> {
        let gap = self.last_post_at.replace(at).map(|last| at - last);
        ensure!(gap.is_none_or(|gap| gap >= Duration::from_secs(1)), "two posts in a second");
        let ts = format!("1700000000.{:06}", fastrand::u32(..1_000_000));
        match message.get("thread_ts") {
            Some(parent) => self.find(parent)?.replies.push(message),
            None => self.posts.push(Post { ts: ts.clone(), message, replies: Vec::new() }),
        }
        Ok(ts)
    }

    fn edit(&mut self, message: Value, at: Instant) -> Result<String> {
        self.edits.retain(|&earlier| at - earlier < Duration::from_mins(1));
        self.edits.push(at);
        ensure!(self.edits.len() <= EDITS_PER_MINUTE, "too many edits in a minute");
        ensure!(message["channel"] == CHANNEL_ID, "an edit takes the channel's ID, not its name");
        let post = self.find(&message["ts"])?;
        post.message = message;
        Ok(post.ts.clone())
    }

    fn find(&mut self, ts: &Value) -> Result<&mut Post> {
        self.posts.iter_mut().find(|post| *ts == post.ts).context("message_not_found")
    }
}
