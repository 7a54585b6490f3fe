//! The file or pipe that a recording goes to.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::sync::mpsc;

use crate::nomad::{Batch, Header, Redactor};

pub struct Destination {
    path: PathBuf,
    may_exist: bool,
}

impl Destination {
    /// Touches nothing yet.
    pub fn new(path: PathBuf, overwrites: bool) -> Result<Self> {
        // A named pipe or a device has nothing to lose.
        let may_exist = overwrites || path.metadata().is_ok_and(|it| !it.is_file());
        let destination = Self { path, may_exist };
        ensure!(
            may_exist || destination.is_standard_output() || !destination.path.exists(),
            "{} exists; give another name, or --force to overwrite it",
            destination.name()
        );
        Ok(destination)
    }

    pub fn is_standard_output(&self) -> bool {
        self.path.as_os_str() == "-"
    }

    pub fn name(&self) -> String {
        match self.is_standard_output() {
            true => "standard output".into(),
            false => self.path.display().to_string(),
        }
    }

    /// Blocks until the last batch is written.
    pub fn write(
        &self,
        header: &Header,
        redactor: &Redactor,
        batches: mpsc::Receiver<Batch>,
    ) -> Result<()> {
        let copy = move |out: &mut dyn Write| copy(header, redactor, batches, out);
        let write = || {
            if self.is_standard_output() {
                return copy(&mut io::stdout());
            }
            let mut file = match self.may_exist {
                true => File::create(&self.path)?,
                false => File::create_new(&self.path)?,
            };
            if self.path.extension().is_none_or(|it| !it.eq_ignore_ascii_case("gz")) {
                return copy(&mut file);
            }
            let mut gzip = GzEncoder::new(file, Compression::default());
            copy(&mut gzip)?;
            gzip.try_finish()
        };
        write().with_context(|| format!("cannot write {}", self.name()))
    }
}

fn copy(
    header: &Header,
    redactor: &Redactor,
    mut batches: mpsc::Receiver<Batch>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    writeln!(out, "{}", header.encode()?)?;
    while let Some(batch) = batches.blocking_recv() {
        let is_last = batch.is_last;
        writeln!(out, "{}", batch.encode(redactor)?)?;
        if is_last {
            break;
        }
        // What is flushed can be read after a kill, from a gzip stream too.
        if batches.is_empty() {
            out.flush()?;
        }
    }
    out.flush()
}
