//! Reads files into the pipeline, and reports them in the order that they were read.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use postlude::Pending;
use postlude::stream::{Allocate, Buffer};

use crate::entropy::Summary;
use crate::output::Output;
use crate::pipeline::{Input, KEYS, Pipeline, block_on};
use crate::walk::{Found, walk};

/// A path that has been read, as far as it could be, and not yet reported.
struct InFlight {
    path: PathBuf,
    /// Why reading stopped short.
    reading: io::Result<()>,
    /// This is awaited even after an error, so that the key is free again.
    summary: Pending<Summary>,
}

pub struct Scanner<'a, S: Allocate> {
    pipeline: &'a mut Pipeline<S>,
    output: &'a mut Output,
    in_flight: VecDeque<InFlight>,
    next_key: usize,
}

impl<'a, S: Allocate> Scanner<'a, S> {
    pub fn new(pipeline: &'a mut Pipeline<S>, output: &'a mut Output) -> Self {
        Self { pipeline, output, in_flight: VecDeque::with_capacity(KEYS), next_key: 0 }
    }

    /// An error ends the whole scan. One that concerns a single path goes to the output instead.
    pub fn scan(mut self, paths: &[PathBuf], enter: fn(&OsStr) -> bool) -> io::Result<()> {
        for path in paths {
            if path.as_os_str() == "-" {
                self.catch_up()?;
                self.read(path.clone(), io::stdin().lock(), 0)?;
            } else {
                walk(path, enter, &mut |path, found| self.visit(path, found))?;
            }
        }
        self.catch_up()
    }

    fn visit(&mut self, path: PathBuf, found: Found) -> io::Result<()> {
        let opened = match found {
            Found::File => File::open(&path).and_then(|file| Ok((file.metadata()?, file))),
            Found::Unreadable(cause) => Err(cause),
            Found::Skipped => {
                self.output.skip();
                return Ok(());
            }
        };
        match opened {
            Ok((metadata, file)) if metadata.is_file() => self.read(path, file, metadata.len()),
            // A pipe or a device may take any time, and what is known should not wait for it.
            Ok((_, file)) => self.catch_up().and_then(|()| self.read(path, file, 0)),
            Err(cause) => self.catch_up().map(|()| self.output.failure(&path, &cause)),
        }
    }

    fn read(&mut self, path: PathBuf, source: impl Read, size: u64) -> io::Result<()> {
        if self.in_flight.len() == KEYS {
            self.report_oldest()?;
        }
        let mut input = Input { key: self.next_key, packets: 0 };
        self.next_key = (self.next_key + 1) % KEYS;

        self.output.progress.start_file(size);
        let reading = self.send(source, &mut input)?;
        self.in_flight.push_back(InFlight { path, reading, summary: self.pipeline.end(input)? });
        Ok(())
    }

    /// The outer error is the pipeline's, and the inner one the source's.
    fn send(&mut self, mut source: impl Read, input: &mut Input) -> io::Result<io::Result<()>> {
        loop {
            let mut packet = self.pipeline.packet()?;
            if let Err(cause) = fill(&mut packet.bytes, &mut source) {
                return Ok(Err(cause));
            }
            let at_end = packet.bytes.len() < packet.bytes.capacity();
            self.output.progress.advance(packet.bytes.len());
            self.pipeline.send(input, packet).map_err(io::Error::other)?;
            if at_end {
                return Ok(Ok(()));
            }
        }
    }

    fn catch_up(&mut self) -> io::Result<()> {
        while !self.in_flight.is_empty() {
            self.report_oldest()?;
        }
        Ok(())
    }

    fn report_oldest(&mut self) -> io::Result<()> {
        let Some(InFlight { path, reading, summary }) = self.in_flight.pop_front() else {
            return Ok(());
        };
        match reading.and(block_on(summary)?.map_err(io::Error::other)) {
            Ok(summary) => self.output.row(summary, &path),
            Err(cause) => {
                self.output.failure(&path, &cause);
                Ok(())
            }
        }
    }
}

/// Leaves the packet less than full only at the end of `source`.
fn fill(packet: &mut Buffer, source: &mut impl Read) -> io::Result<()> {
    packet.set_len(packet.capacity()).map_err(io::Error::other)?;
    let (room, mut len) = (packet.bytes_mut().unwrap_or_default(), 0);
    while len < room.len() {
        match source.read(&mut room[len..]) {
            Ok(0) => break,
            Ok(count) => len += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    packet.set_len(len).map_err(io::Error::other)
}
