//! Takes out of an observation what the watchdog holds in memory but must not write down: meta,
//! and hashes of secrets.

use std::collections::BTreeSet;
use std::sync::Arc;

use aws_lc_rs::error::Unspecified;
use aws_lc_rs::hmac::{self, HMAC_SHA256};
use aws_lc_rs::rand::SystemRandom;

use crate::engine::JobMeta;
use crate::model::text::{may_be_url, redact};
use crate::model::{
    Fingerprints, JobKey, JobReport, JobSpec, Meta, Name, NodeDetail, NodeReport, Object,
    Observation,
};

/// No setting takes this value, so what was a mistake stays one.
const WITHHELD: &str = "[withheld]";

/// Whatever it leaves alone is written as it is. A test fails for each new field or variant of an
/// observation, until a sample in `tests/captures` shows that it is meant to be written.
pub struct Redactor {
    /// Never written. With a known salt, a short password could be guessed from its hash.
    key: hmac::Key,
    meta_keys: BTreeSet<Name>,
}

impl Redactor {
    /// Lets through the values of `meta_keys`.
    pub fn new(meta_keys: BTreeSet<Name>) -> Result<Self, Unspecified> {
        Ok(Self { key: hmac::Key::generate(HMAC_SHA256, &SystemRandom::new())?, meta_keys })
    }

    pub(super) fn redact(&self, observation: &mut Observation) {
        let (Observation::Changed { object, .. } | Observation::Listed { object, .. }) =
            observation
        else {
            return;
        };
        match object {
            Object::Job(JobReport { key, spec: Some(spec), .. }) => {
                self.redact_job(key, Arc::make_mut(spec));
            }
            Object::Node(NodeReport { detail: Some(detail), .. }) => {
                self.redact_node(Arc::make_mut(detail));
            }
            _ => {}
        }
    }

    fn redact_job(&self, job: &JobKey, spec: &mut JobSpec) {
        self.redact_meta(&mut spec.meta);
        self.rekey(job, &mut spec.fields);
        for group in &mut spec.groups {
            self.rekey(job, &mut group.fields);
            for task in &mut group.tasks {
                self.rekey(job, &mut task.fields);
            }
        }
    }

    fn redact_node(&self, node: &mut NodeDetail) {
        self.redact_meta(&mut node.meta);
        // A node's computed class is a hash of its meta, among other things.
        if !node.computed_class.is_empty() {
            let class = self.sign(&[node.computed_class.as_bytes()]);
            node.computed_class = format!("{class:016x}").into();
        }
    }

    /// Makes them comparable only within one job, so that nobody can test a guess by submitting
    /// another.
    fn rekey(&self, job: &JobKey, fields: &mut Fingerprints) {
        let (namespace, id) = (job.namespace.as_bytes(), job.id.as_bytes());
        let signed = fields.iter().map(|(field, hash)| {
            (field.into(), self.sign(&[namespace, id, field.as_bytes(), &hash.to_le_bytes()]))
        });
        *fields = Fingerprints::new(signed.collect());
    }

    fn redact_meta(&self, meta: &mut Meta) {
        let kept = meta
            .iter()
            .filter_map(|(key, value)| Some((key.clone(), self.meta_value(key, value)?)));
        *meta = kept.collect();
    }

    /// `None` if even the key is left out.
    fn meta_value(&self, key: &Name, value: &Name) -> Option<Name> {
        if self.meta_keys.contains(key) {
            return Some(value.clone());
        }
        let setting = JobMeta::read(&Meta::from([(key.clone(), value.clone())]))?;
        Some(if setting.mistakes(&[]).next().is_some() {
            WITHHELD.into()
        } else if setting.receivers.is_empty() {
            value.clone()
        } else {
            // Someone may have put a webhook's URL in place of its name.
            let names = setting.receivers.iter().map(|name| &**name);
            let is_name = |name| !may_be_url(name) && redact(name) == name;
            let names = names.map(|name| if is_name(name) { name } else { WITHHELD });
            names.collect::<Vec<_>>().join(",").into()
        })
    }

    fn sign(&self, parts: &[&[u8]]) -> u64 {
        let mut context = hmac::Context::with_key(&self.key);
        for part in parts {
            context.update(&part.len().to_le_bytes());
            context.update(part);
        }
        u64::from_be_bytes(context.sign().as_ref().first_chunk().copied().unwrap_or_default())
    }
}
