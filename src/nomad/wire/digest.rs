//! Hashes any JSON value as it is read, keeping nothing of it.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::json::{DEEPEST, Fault, Reader, Result, Written};

#[derive(Clone, Copy)]
pub struct Digest {
    /// In a driver's free-form configuration, a key with an empty value is still a change.
    pub keeps_empty_keys: bool,
}

impl Digest {
    /// `None` for `null`, `[]` and `{}`, which Nomad swaps for one another when it copies a job.
    pub fn read(self, reader: &mut Reader<'_>) -> Result<Option<u64>> {
        self.value(reader, 0)
    }

    /// Leaves out some of an object's own keys, though not the same keys deeper down.
    pub fn read_without(self, reader: &mut Reader<'_>, keys: &[&str]) -> Result<Option<u64>> {
        if reader.peek()? == b'{' { self.object(reader, 1, keys) } else { self.read(reader) }
    }

    /// For a list whose order means nothing.
    pub fn read_unordered(self, reader: &mut Reader<'_>) -> Result<Option<u64>> {
        if reader.peek()? != b'[' {
            return self.read(reader);
        }
        let mut sum = None::<u64>;
        reader.array(|reader| {
            let item = mix(5, self.value(reader, 1)?.unwrap_or_default());
            sum = Some(sum.unwrap_or_default().wrapping_add(item));
            Ok(())
        })?;
        Ok(sum)
    }

    #[inline(always)]
    fn value(self, reader: &mut Reader<'_>, depth: usize) -> Result<Option<u64>> {
        Ok(match reader.peek()? {
            b'{' | b'[' if depth == DEEPEST => return Err(Fault::TooDeep),
            b'{' => self.object(reader, depth + 1, &[])?,
            b'[' => self.array(reader, depth + 1)?,
            b'"' => Some(string(reader.string()?)),
            b'0'..=b'9' | b'-' => Some(number(reader.number())?),
            word => reader.skip().map(|()| (word != b'n').then(|| mix(1, word.into())))?,
        })
    }

    fn array(self, reader: &mut Reader<'_>, depth: usize) -> Result<Option<u64>> {
        let mut hash = None;
        reader.array(|reader| {
            hash = Some(mix(hash.unwrap_or(4), self.value(reader, depth)?.unwrap_or_default()));
            Ok(())
        })?;
        Ok(hash)
    }

    /// A sum, because the order of keys varies between deliveries.
    fn object(
        self,
        reader: &mut Reader<'_>,
        depth: usize,
        left_out: &[&str],
    ) -> Result<Option<u64>> {
        let mut sum = None::<u64>;
        reader.object(|reader, key| {
            if left_out.contains(&key) {
                return reader.skip();
            }
            if let Some(value) = self.value(reader, depth)?.or(self.keeps_empty_keys.then_some(0)) {
                let entry = xxh3_64_with_seed(key.as_bytes(), value);
                sum = Some(sum.unwrap_or_default().wrapping_add(entry));
            }
            Ok(())
        })?;
        Ok(sum)
    }
}

fn mix(seed: u64, value: u64) -> u64 {
    xxh3_64_with_seed(&value.to_le_bytes(), seed)
}

/// Templates are most of a job and full of `\n`, so strings are hashed as they are written. Only
/// `\u` and `\/` give the same text a second spelling.
fn string(written: Written<'_>) -> u64 {
    static RESPELLINGS: LazyLock<[Finder<'_>; 2]> =
        LazyLock::new(|| [br"\u", br"\/"].map(Finder::new));
    let is_used = |escape: &Finder<'_>| escape.find(written.text.as_bytes()).is_some();
    if written.has_escapes && RESPELLINGS.iter().any(is_used) {
        let quoted = serde_json::Value::from(written.unescaped()).to_string();
        return xxh3_64(&quoted.as_bytes()[1..quoted.len() - 1]);
    }
    xxh3_64(written.text.as_bytes())
}

/// A whole number in a driver's configuration comes as `1` or `1.0`, by the route it took.
fn number(text: &str) -> Result<u64> {
    if let Ok(whole) = text.parse().or_else(|_| text.parse().map(i64::cast_unsigned)) {
        return Ok(mix(2, whole));
    }
    let value: f64 = text.parse().map_err(|_| Fault::Syntax)?;
    Ok(if value as i64 as f64 == value {
        mix(2, value as i64 as u64)
    } else {
        mix(3, value.to_bits())
    })
}
