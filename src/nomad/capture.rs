//! Reads a saved event stream, as `curl`, `jq`, `gzip` or an editor may have left it.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;

use super::client::SIZE_LIMIT;
use super::lines::{Line, Lines};
use super::wire::{self, Frame, Malformed};

const CHUNK: usize = 256 << 10;
const GZIP_MAGIC: u8 = 0x1f;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Capture {
    input: Box<dyn Read>,
    lines: Lines,
    line_number: usize,
    has_ended: bool,
    /// The input stopped inside a line or a gzip stream.
    is_cut_off: bool,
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

impl Capture {
    pub fn new(input: impl Read + 'static) -> io::Result<Self> {
        let mut input = BufReader::with_capacity(CHUNK, input);
        let is_gzip = input.fill_buf()?.first() == Some(&GZIP_MAGIC);
        let input: Box<dyn Read> =
            if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        Ok(Self {
            input,
            lines: Lines::new(SIZE_LIMIT),
            line_number: 0,
            has_ended: false,
            is_cut_off: false,
        })
    }

    pub fn next_entry(&mut self) -> io::Result<Option<CaptureEntry>> {
        let first = loop {
            match self.next_line()? {
                Some(Line::Whole(text)) if text.trim_ascii().is_empty() => {}
                Some(line) => break line,
                None => {
                    let line = self.line_number;
                    return Ok(std::mem::take(&mut self.is_cut_off)
                        .then_some(CaptureEntry::CutOff { line }));
                }
            }
        };
        let line = self.line_number;
        let frame = match first {
            Line::Whole(text) if text.trim_ascii() == b"{" => self.rest_of_indented_frame()?,
            Line::Whole(text) => wire::decode_frame(&text),
            Line::Oversized => Err(Malformed::oversized()),
        };
        Ok(Some(match frame {
            Ok(frame) => CaptureEntry::Frame { line, frame },
            Err(_) if self.has_ended => {
                self.is_cut_off = false;
                CaptureEntry::CutOff { line }
            }
            Err(cause) => CaptureEntry::Unreadable { line, cause: cause.to_string() },
        }))
    }

    /// A pretty-printed frame runs from a lone `{` to the next `}` that is not indented.
    fn rest_of_indented_frame(&mut self) -> io::Result<Result<Frame, Malformed>> {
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
        Ok(wire::decode_frame(&text))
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
        Ok(Some(match line {
            Line::Whole(text) if text.starts_with(BYTE_ORDER_MARK) => {
                Line::Whole(text.slice(BYTE_ORDER_MARK.len()..))
            }
            line => line,
        }))
    }
}
