//! Splits a byte stream into lines, in bounded memory.

use bytes::{Bytes, BytesMut};

#[derive(Debug, PartialEq, Eq)]
pub enum Line {
    /// Without its newline.
    Whole(Bytes),
    /// Reported once, as soon as it passes the limit; the rest of it is dropped.
    Oversized,
}

#[derive(Debug)]
pub struct Lines {
    limit: usize,
    unread: Bytes,
    /// The start of a line that spans chunks.
    partial: BytesMut,
    is_dropping: bool,
}

impl Lines {
    pub fn new(limit: usize) -> Self {
        Self { limit, unread: Bytes::new(), partial: BytesMut::new(), is_dropping: false }
    }

    /// Call only once [`Self::next_line`] has returned `None`.
    pub fn push(&mut self, chunk: Bytes) {
        self.unread = chunk;
    }

    pub fn next_line(&mut self) -> Option<Line> {
        while !self.unread.is_empty() {
            let newline = memchr::memchr(b'\n', &self.unread);
            let mut piece = self.unread.split_to(newline.map_or(self.unread.len(), |at| at + 1));
            piece.truncate(newline.unwrap_or(piece.len()));
            if self.is_dropping {
                self.is_dropping = newline.is_none();
            } else if self.partial.len() + piece.len() > self.limit {
                self.partial = BytesMut::new();
                self.is_dropping = newline.is_none();
                return Some(Line::Oversized);
            } else if newline.is_some() && self.partial.is_empty() {
                return Some(Line::Whole(piece));
            } else {
                self.partial.extend_from_slice(&piece);
                if newline.is_some() {
                    return Some(Line::Whole(self.take_partial()));
                }
            }
        }
        None
    }

    /// What follows the last newline.
    pub fn take_partial(&mut self) -> Bytes {
        std::mem::take(&mut self.partial).freeze()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_do_not_depend_on_where_chunks_end() {
        let input = b"{}\n\nfour\nfar too long\nok\nrest";
        for size in 1..=input.len() {
            let mut lines = Lines::new(4);
            let mut read = Vec::new();
            for chunk in input.chunks(size) {
                lines.push(Bytes::copy_from_slice(chunk));
                read.extend(std::iter::from_fn(|| lines.next_line()));
            }
            let whole = |text: &'static str| Line::Whole(text.into());
            assert_eq!(read, [whole("{}"), whole(""), whole("four"), Line::Oversized, whole("ok")]);
            assert_eq!(lines.take_partial(), "rest");
        }
    }
}
