//! A [`Receiver`] with its type erased, so that all kinds fit in one list.

use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use futures_util::future::BoxFuture;
use reqwest::Client;

use super::receiver::{Context, Receiver, RouteDefaults, Sent};
use crate::http::SecretUrl;
use crate::model::{Message, Name};
use crate::setting::Mistake;

pub struct Kind {
    pub name: &'static str,
    pub variable: Option<(&'static str, &'static str)>,
    /// Takes the keys of a receiver's table that are not common to all kinds.
    pub parse: fn(toml::Table) -> Result<KindConfig, Mistake>,
}

/// A kind's own keys, found valid.
pub struct KindConfig {
    pub defaults: RouteDefaults,
    pub instances: Box<dyn Fn(&Context) -> Instances + Send + Sync>,
}

type Instances = Result<Vec<Instance>, Mistake>;

/// A receiver of any kind, ready to send.
pub type Instance = Arc<dyn AnyReceiver>;

impl Kind {
    pub(super) const fn of<R: Receiver>() -> Self {
        Self { name: R::KIND, variable: R::VARIABLE, parse: parse::<R> }
    }
}

fn parse<R: Receiver>(keys: toml::Table) -> Result<KindConfig, Mistake> {
    let config: R::Config = serde_path_to_error::deserialize(keys).map_err(|error| {
        let (key, message) = (error.path().to_string(), error.inner().message());
        if let Some(missing) = message.strip_prefix("missing field ") {
            let message = format!("give this key, which a receiver of kind {} needs", R::KIND);
            Mistake::new(missing.trim_matches('`'), message)
        } else if message.starts_with("unknown field") {
            Mistake::new(key, format!("{message}, or a key for routing or pace"))
        } else {
            Mistake::new(key, message)
        }
    })?;
    let defaults = R::validate(&config)?;
    let instances = move |context: &Context| {
        Ok(R::instances(&config, context)?.into_iter().map(|it| Arc::new(it) as _).collect())
    };
    Ok(KindConfig { defaults, instances: Box::new(instances) })
}

pub trait AnyReceiver: Send + Sync {
    fn url(&self) -> &SecretUrl;
    /// A hash of where it sends.
    fn destination(&self) -> Name;
    fn send<'a>(&'a self, http: &'a Client, message: &'a Message) -> BoxFuture<'a, Sent>;
}

impl<R: Receiver> AnyReceiver for R {
    fn url(&self) -> &SecretUrl {
        Receiver::url(self)
    }

    fn destination(&self) -> Name {
        let parts = [R::KIND, Receiver::url(self).expose().as_str(), self.account()].join("\0");
        let hash = digest(&SHA256, parts.as_bytes());
        hash.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect::<String>().into()
    }

    fn send<'a>(&'a self, http: &'a Client, message: &'a Message) -> BoxFuture<'a, Sent> {
        Box::pin(Receiver::send(self, http, message))
    }
}
