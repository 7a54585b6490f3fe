//! What the watchdog holds in memory but must not write down: meta, and hashes of secrets.

use std::collections::BTreeSet;

use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use aws_lc_rs::rand::SystemRandom;

use crate::engine::JobMeta;
use crate::model::text::{may_be_url, redact};
use crate::model::{JobKey, Meta, Name, Observation};

/// No setting takes this value, so what was a mistake stays one.
const WITHHELD: &str = "[withheld]";

pub struct Veil {
    /// Never written. With a known salt, a short password could be guessed from its hash.
    key: hmac::Key,
    meta_keys: BTreeSet<Name>,
}

/// The veil over one object.
#[derive(Clone, Copy)]
pub struct View<'a> {
    veil: &'a Veil,
    job: Option<&'a JobKey>,
}

impl Veil {
    /// Lets through the values of `meta_keys`.
    pub fn new(meta_keys: BTreeSet<Name>) -> Result<Self, Unspecified> {
        Ok(Self { key: hmac::Key::generate(HMAC_SHA256, &SystemRandom::new())?, meta_keys })
    }

    pub(super) fn view(&self) -> View<'_> {
        View { veil: self, job: None }
    }

    pub(super) fn over<'a>(&'a self, observation: &'a Observation) -> View<'a> {
        View { veil: self, job: observation.job() }
    }
}

impl View<'_> {
    /// Comparable only within one job, so that nobody can test a guess by submitting another.
    pub fn fingerprint(self, field: &str, hash: u64) -> String {
        let (namespace, id) = self.job.map_or(("", ""), |job| (&job.namespace, &job.id));
        self.sign(&[namespace.as_bytes(), id.as_bytes(), field.as_bytes(), &hash.to_le_bytes()])
    }

    /// A node's computed class is a hash of its meta, among other things.
    pub fn class(self, class: &str) -> String {
        if class.is_empty() { String::new() } else { self.sign(&[class.as_bytes()]) }
    }

    /// `None` if even the key is left out.
    pub fn meta(self, key: &Name, value: &Name) -> Option<String> {
        if self.veil.meta_keys.contains(key) {
            return Some(value.to_string());
        }
        let setting = JobMeta::read(&Meta::from([(key.clone(), value.clone())]))?;
        Some(if setting.mistakes(&[]).next().is_some() {
            WITHHELD.into()
        } else if setting.receivers.is_empty() {
            value.to_string()
        } else {
            // Someone may have put a webhook's URL in place of its name.
            let names = setting.receivers.iter().map(|name| &**name);
            let is_name = |name| !may_be_url(name) && redact(name) == name;
            let names = names.map(|name| if is_name(name) { name } else { WITHHELD });
            names.collect::<Vec<_>>().join(",")
        })
    }

    fn sign(self, parts: &[&[u8]]) -> String {
        let mut context = hmac::Context::with_key(&self.veil.key);
        for part in parts {
            context.update(&part.len().to_le_bytes());
            context.update(part);
        }
        let tag = context.sign();
        let first = tag.as_ref().first_chunk().copied().unwrap_or_default();
        format!("{:016x}", u64::from_be_bytes(first))
    }
}
