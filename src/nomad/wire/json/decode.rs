//! The types that values are read into.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Deref;

use super::{Reader, Result};

pub trait Decode<'a>: Default {
    /// Reads one value. If it is `null` or of the wrong type, `self` stays as it is.
    fn decode(&mut self, reader: &mut Reader<'a>) -> Result;
}

/// Declares a struct that is read from a JSON object. Keys that it does not name are skipped, and
/// fields whose keys are absent keep their defaults.
macro_rules! wire_struct {
    ($visibility:vis struct $name:ident $(<$life:lifetime>)? {
        $($(#[$note:meta])* $key:literal => $field:ident: $kind:ty,)*
    }) => {
        #[derive(Default)]
        $visibility struct $name $(<$life>)? {
            $($(#[$note])* $field: $kind,)*
        }

        const _: () = {
            use $crate::nomad::wire::json::{Decode, Reader, Result};

            impl<'a> Decode<'a> for $name $(<$life>)? {
                fn decode(&mut self, reader: &mut Reader<'a>) -> Result {
                    reader.object(|reader, key| match key {
                        $($key => reader.field($key, &mut self.$field),)*
                        _ => reader.skip(),
                    })
                }
            }
        };
    };
}
pub(in crate::nomad::wire) use wire_struct;

/// `None` unless all of `json` is a `T`.
pub fn read<'a, T: Decode<'a>>(json: &'a str) -> Option<T> {
    let mut reader = Reader::new(json);
    let value = reader.value().ok()?;
    (reader.end().is_ok() && reader.mistyped().is_none()).then_some(value)
}

impl<'a> Reader<'a> {
    pub fn value<T: Decode<'a>>(&mut self) -> Result<T> {
        let mut value = T::default();
        value.decode(self).map(|()| value)
    }
}

/// A string that is borrowed unless it has escapes.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Text<'a>(Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a> Decode<'a> for Text<'a> {
    #[inline]
    fn decode(&mut self, reader: &mut Reader<'a>) -> Result {
        if reader.peek()? != b'"' {
            return reader.skip_mistyped();
        }
        self.0 = reader.string()?.unescaped();
        Ok(())
    }
}

impl Decode<'_> for bool {
    fn decode(&mut self, reader: &mut Reader<'_>) -> Result {
        let first @ (b't' | b'f') = reader.peek()? else { return reader.skip_mistyped() };
        *self = first == b't';
        reader.word(if *self { "true" } else { "false" })
    }
}

macro_rules! integers {
    ($($kind:ty),*) => {$(
        impl Decode<'_> for $kind {
            fn decode(&mut self, reader: &mut Reader<'_>) -> Result {
                let (b'0'..=b'9' | b'-') = reader.peek()? else { return reader.skip_mistyped() };
                match reader.number().parse() {
                    Ok(number) => *self = number,
                    Err(_) => reader.is_mistyped = true,
                }
                Ok(())
            }
        }
    )*};
}
integers!(i64, u64);

/// Any value, of which nothing is kept.
impl Decode<'_> for () {
    fn decode(&mut self, reader: &mut Reader<'_>) -> Result {
        reader.skip()
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    fn decode(&mut self, reader: &mut Reader<'a>) -> Result {
        if reader.peek()? == b'n' {
            return reader.word("null");
        }
        self.insert(T::default()).decode(reader)?;
        if reader.is_mistyped {
            *self = None;
        }
        Ok(())
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Vec<T> {
    fn decode(&mut self, reader: &mut Reader<'a>) -> Result {
        reader.array(|reader| {
            reader.count_item()?;
            self.push_mut(T::default()).decode(reader)
        })
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for BTreeMap<Text<'a>, T> {
    fn decode(&mut self, reader: &mut Reader<'a>) -> Result {
        reader.entries(|reader, key| {
            reader.count_item()?;
            self.entry(Text(key.unescaped())).or_default().decode(reader)
        })
    }
}

/// A part that its object can do without, so a wrong type in it is no fault of the object's.
#[derive(Default)]
pub struct Optional<T>(pub T);

impl<'a, T: Decode<'a>> Decode<'a> for Optional<T> {
    fn decode(&mut self, reader: &mut Reader<'a>) -> Result {
        let before = (reader.is_mistyped, reader.mistyped_field);
        self.0.decode(reader)?;
        (reader.is_mistyped, reader.mistyped_field) = before;
        Ok(())
    }
}
