//! Walks JSON once, and passes over what is not asked for without parsing it.
//!
//! As in Go, `null` is the empty value of any type. A value of another type than expected is
//! skipped and noted, so that the caller can decide what it costs.

mod decode;
mod scan;

use std::borrow::Cow;

pub(super) use self::decode::{Decode, Optional, Text, read, wire_struct};

/// Bounds the memory that one object can take, since an item can be far larger read than written.
const MOST_ITEMS: usize = 1_000_000;
/// For values that are walked to their leaves, which takes stack.
pub const DEEPEST: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("not JSON")]
    Syntax,
    #[error("a value nested more than {DEEPEST} deep")]
    TooDeep,
    #[error("an object with more than {MOST_ITEMS} items")]
    TooMany,
}

pub type Result<T = ()> = std::result::Result<T, Fault>;

pub struct Reader<'a> {
    text: &'a str,
    at: usize,
    items: usize,
    /// The value just read had the wrong type.
    is_mistyped: bool,
    /// The first field that held such a value.
    mistyped_field: Option<&'static str>,
}

/// A string as it is written, without its quotes.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    pub text: &'a str,
    pub has_escapes: bool,
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, items: 0, is_mistyped: false, mistyped_field: None }
    }

    /// Counted in bytes, from 1.
    pub fn column(&self) -> usize {
        self.at + 1
    }

    /// The first byte of what comes next.
    #[inline(always)]
    pub fn peek(&mut self) -> Result<u8> {
        loop {
            match *self.text.as_bytes().get(self.at).ok_or(Fault::Syntax)? {
                byte @ b'!'.. => return Ok(byte),
                b' ' | b'\t' | b'\r' | b'\n' => self.at += 1,
                _ => return Err(Fault::Syntax),
            }
        }
    }

    pub fn end(&mut self) -> Result {
        if self.peek().is_err() && self.at == self.text.len() { Ok(()) } else { Err(Fault::Syntax) }
    }

    #[inline(always)]
    fn takes(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.peek()? == byte;
        if is_next {
            self.at += 1;
        }
        Ok(is_next)
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Result {
        self.takes(byte)?.then_some(()).ok_or(Fault::Syntax)
    }

    #[inline(always)]
    fn word(&mut self, word: &str) -> Result {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(Fault::Syntax);
        }
        self.at += word.len();
        Ok(())
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<Written<'a>> {
        self.expect(b'"')?;
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let mut end = scan::plain_text_end(bytes, start).ok_or(Fault::Syntax)?;
        let has_escapes = bytes[end] == b'\\';
        if has_escapes {
            end = scan::string_end(bytes, end).ok_or(Fault::Syntax)?;
        }
        self.at = end + 1;
        Ok(Written { text: &self.text[start..end], has_escapes })
    }

    /// Call only once [`Self::peek`] has shown a digit or a minus.
    #[inline(always)]
    pub fn number(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        let is_part = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
        let length = rest.bytes().take_while(is_part).count();
        self.at += length;
        &rest[..length]
    }

    #[inline(always)]
    pub fn skip(&mut self) -> Result {
        match self.peek()? {
            b'"' => _ = self.string()?,
            b'{' | b'[' => {
                self.at =
                    scan::container_end(self.text.as_bytes(), self.at).ok_or(Fault::Syntax)? + 1
            }
            b'0'..=b'9' | b'-' => _ = self.number(),
            b'n' => self.word("null")?,
            b't' => self.word("true")?,
            b'f' => self.word("false")?,
            _ => return Err(Fault::Syntax),
        }
        Ok(())
    }

    /// Passes over a value that is not of the type expected.
    pub fn skip_mistyped(&mut self) -> Result {
        self.is_mistyped |= self.peek()? != b'n';
        self.skip()
    }

    /// `each` must read or skip the value of the key that it is given.
    #[inline(always)]
    pub fn object(&mut self, mut each: impl FnMut(&mut Self, &str) -> Result) -> Result {
        self.entries(|reader, key| each(reader, &key.unescaped()))
    }

    #[inline(always)]
    fn entries(&mut self, mut each: impl FnMut(&mut Self, Written<'a>) -> Result) -> Result {
        self.between(b'{', b'}', |reader| {
            let key = reader.string()?;
            reader.expect(b':')?;
            each(reader, key)
        })
    }

    /// `each` must read or skip one item.
    pub fn array(&mut self, each: impl FnMut(&mut Self) -> Result) -> Result {
        self.between(b'[', b']', each)
    }

    #[inline(always)]
    fn between(
        &mut self,
        open: u8,
        close: u8,
        mut each: impl FnMut(&mut Self) -> Result,
    ) -> Result {
        if !self.takes(open)? {
            return self.skip_mistyped();
        }
        if self.takes(close)? {
            return Ok(());
        }
        loop {
            each(self)?;
            if !self.takes(b',')? {
                return self.expect(close);
            }
        }
    }

    /// Reads the value of the field `name`, which takes the blame if its type is wrong.
    #[inline(always)]
    pub fn field(&mut self, name: &'static str, value: &mut impl Decode<'a>) -> Result {
        value.decode(self)?;
        if self.is_mistyped {
            self.is_mistyped = false;
            self.mistyped_field.get_or_insert(name);
        }
        Ok(())
    }

    /// Call for each item that is kept.
    pub fn count_item(&mut self) -> Result {
        self.items += 1;
        if self.items > MOST_ITEMS { Err(Fault::TooMany) } else { Ok(()) }
    }

    /// Also returns the JSON that `read` went over.
    pub fn with_source<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, &'a str)> {
        self.peek()?;
        let start = self.at;
        Ok((read(self)?, &self.text[start..self.at]))
    }

    /// Reads one value so that its faults are its own: the reader goes on after it if its brackets
    /// match. Returns the first field in it that had the wrong type.
    pub fn apart(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result,
    ) -> Result<Result<Option<&'static str>>> {
        let mut inner = Self { at: self.at, ..Self::new(self.text) };
        if let Err(fault) = read(&mut inner) {
            return self.skip().map(|()| Err(fault));
        }
        self.at = inner.at;
        Ok(Ok(inner.mistyped()))
    }

    pub fn mistyped(&self) -> Option<&'static str> {
        self.mistyped_field.or(self.is_mistyped.then_some("a value"))
    }
}

impl<'a> Written<'a> {
    #[inline(always)]
    pub fn unescaped(self) -> Cow<'a, str> {
        if self.has_escapes { unescape(self.text).into() } else { self.text.into() }
    }
}

/// An escape that means nothing, such as half of a surrogate pair, is left as it is written.
#[cold]
fn unescape(text: &str) -> String {
    serde_json::from_str(&format!("\"{text}\"")).unwrap_or_else(|_| text.into())
}
