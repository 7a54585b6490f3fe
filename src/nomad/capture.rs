//! Reads a saved event stream or a recording, as `curl`, `jq`, `gzip` or an editor may have left it.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::mem::take;

use bytes::Bytes;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::de::IgnoredAny;

use super::client::SIZE_LIMIT;
use super::lines::{Line, Lines};
use super::recording::{Batch, Header};
use super::wire::{self, Frame, Malformed};

const CHUNK: usize = 256 << 10;
const GZIP_MAGIC: u8 = 0x1f;

pub struct Capture {
    input: Box<dyn Read>,
    lines: Lines,
    line_number: usize,
    has_ended: bool,
    /// The input stopped inside a line or a gzip stream.
    is_cut_off: bool,
    header: Option<Header>,
    /// `record` has not said that it was done.
    lacks_end: bool,
    ahead: Option<Text>,
}

pub enum CaptureEntry {
    Frame {
        line: usize,
        frame: Frame,
    },
    Unreadable {
        line: usize,
        cause: String,
    },
    /// An interrupted recording ends like this, and so does a stream that Nomad ended with an error.
    CutOff {
        line: usize,
    },
}

/// One JSON value's text, with the line on which it begins.
type Text = (usize, Result<Bytes, Malformed>);

impl Capture {
    /// Reads as far as the first entry, which says what kind of capture this is.
    pub fn new(input: impl Read + 'static) -> io::Result<Self> {
        let invalid = |why: String| io::Error::new(ErrorKind::InvalidData, why);
        let mut input = BufReader::with_capacity(CHUNK, input);
        let input: Box<dyn Read> = match input.fill_buf()? {
            [GZIP_MAGIC, ..] => Box::new(MultiGzDecoder::new(input)),
            _ => Box::new(input),
        };
        // UTF-8 passes through unchecked, since most of a frame is skipped unread.
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut capture = Self {
            input: Box::new(text),
            lines: Lines::new(SIZE_LIMIT),
            line_number: 0,
            has_ended: false,
            is_cut_off: false,
            header: None,
            lacks_end: false,
            ahead: None,
        };
        let first = capture.next_text()?;
        match first.as_ref().and_then(|(_, text)| Header::decode(text.as_ref().ok()?)) {
            Some(header) => {
                (capture.header, capture.lacks_end) = (Some(header.map_err(invalid)?), true)
            }
            None => capture.ahead = first,
        }
        Ok(capture)
    }

    /// A raw stream has none.
    pub fn header(&self) -> Option<&Header> {
        self.header.as_ref()
    }

    pub fn next_entry(&mut self) -> io::Result<Option<CaptureEntry>> {
        let Some((line, text)) = self.next_text()? else {
            let is_cut_off = take(&mut self.is_cut_off) | take(&mut self.lacks_end);
            return Ok(is_cut_off.then_some(CaptureEntry::CutOff { line: self.line_number }));
        };
        let text = match text {
            Ok(text) => text,
            Err(cause) => {
                return Ok(Some(CaptureEntry::Unreadable { line, cause: cause.to_string() }));
            }
        };
        let cause = match self.decode(&text) {
            Ok(frame) => return Ok(Some(CaptureEntry::Frame { line, frame })),
            Err(cause) => cause,
        };
        if Header::decode(&text).is_some() {
            let why = match self.header {
                // Its fingerprints have another key, so every job would seem to have changed.
                Some(_) => format!("another capture begins on line {line}; replay each by itself"),
                None => format!("its header is on line {line}; remove what comes before it"),
            };
            return Err(io::Error::new(ErrorKind::InvalidData, why));
        }
        if self.has_ended || (is_unfinished(&text) && self.is_at_end()?) {
            (self.is_cut_off, self.lacks_end) = (false, false);
            return Ok(Some(CaptureEntry::CutOff { line }));
        }
        Ok(Some(CaptureEntry::Unreadable { line, cause }))
    }

    fn decode(&mut self, text: &[u8]) -> Result<Frame, String> {
        if self.header.is_none() {
            return wire::decode_frame(text).map_err(|cause| cause.to_string());
        }
        let Batch { at, observations, is_last } = Batch::decode(text)?;
        self.lacks_end = !is_last;
        Ok(Frame { observations, written_at: Some(at), ..Frame::default() })
    }

    fn is_at_end(&mut self) -> io::Result<bool> {
        self.ahead = self.next_text()?;
        Ok(self.ahead.is_none())
    }

    fn next_text(&mut self) -> io::Result<Option<Text>> {
        if let Some(text) = self.ahead.take() {
            return Ok(Some(text));
        }
        while let Some(first) = self.next_line()? {
            let line = self.line_number;
            let text = match first {
                Line::Whole(text) if text.trim_ascii().is_empty() => continue,
                Line::Whole(text) if text.trim_ascii() == b"{" => self.rest_of_indented()?,
                Line::Whole(text) => Ok(text),
                Line::Oversized => Err(Malformed::oversized()),
            };
            return Ok(Some((line, text)));
        }
        Ok(None)
    }

    /// A pretty-printed value runs from a lone `{` to the next `}` that is not indented.
    fn rest_of_indented(&mut self) -> io::Result<Result<Bytes, Malformed>> {
        let mut text = b"{".to_vec();
        while let Some(line) = self.next_line()? {
            match line {
                Line::Whole(line) if text.len() + line.len() <= SIZE_LIMIT => {
                    text.extend_from_slice(line.trim_ascii());
                    if line.starts_with(b"}") {
                        break;
                    }
                }
                _ => return Ok(Err(Malformed::oversized())),
            }
        }
        Ok(Ok(text.into()))
    }

    fn next_line(&mut self) -> io::Result<Option<Line>> {
        let line = loop {
            if let Some(line) = self.lines.next_line() {
                break line;
            }
            if self.has_ended {
                return Ok(None);
            }
            let mut chunk = vec![0; CHUNK];
            let size = match self.input.read(&mut chunk) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    self.is_cut_off = true;
                    0
                }
                result => result?,
            };
            if size == 0 {
                self.has_ended = true;
                break Line::Whole(self.lines.take_partial());
            }
            self.lines.push(Bytes::from(chunk).slice(..size));
        };
        self.line_number += 1;
        Ok(Some(line))
    }
}

/// Whether it is the beginning of a JSON value. An editor may have ended the line since.
fn is_unfinished(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text.trim_ascii()).is_err_and(|error| error.is_eof())
}
