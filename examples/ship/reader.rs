//! Cuts the input into lines. It has a thread, since a file cannot be read without blocking.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek};
use std::sync::{Arc, atomic::Ordering::Relaxed};
use std::{fs, fs::File, os::fd::AsFd, os::unix::fs::MetadataExt, path::PathBuf, time::Duration};

use postlude::{Address, AddressExt, Owned, PoolHandle};
use rustix::event::{PollFd, PollFlags, poll};

use crate::{Progress, Result, warn};

/// The longest line that rsyslog takes without cutting it, by default.
const LONGEST: usize = 8096;
const PAUSE: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Line {
    pub number: u64,
    pub refusals: u8,
    pub text: heapless::Vec<u8, LONGEST>,
}

pub struct Input {
    file: File,
    path: PathBuf,
    follows: bool,
    is_mid_line: bool,
    /// What may still be read after a signal. It is more than a pipe holds, as that would be lost.
    allowance: usize,
    progress: Arc<Progress>,
}

impl Input {
    /// With no path, it is standard input.
    pub fn open(path: Option<PathBuf>, follow: bool, progress: Arc<Progress>) -> Result<Self> {
        let stdin = || io::stdin().as_fd().try_clone_to_owned().map(File::from);
        let file = path.as_ref().map_or_else(stdin, File::open);
        let path = path.unwrap_or("/dev/stdin".into());
        let file = if path.is_dir() { Err(ErrorKind::IsADirectory.into()) } else { file };
        let file = file.map_err(|cause| format!("{}: {cause}", path.display()))?;
        let follows = follow && file.metadata()?.is_file();
        Ok(Self { file, path, follows, is_mid_line: false, allowance: 128 << 10, progress })
    }

    pub fn post_lines(self, pool: &PoolHandle<Line>, to: &Address<Owned<Line>>) -> Result<()> {
        let (mut input, mut text) = (BufReader::new(self), Vec::with_capacity(LONGEST + 2));
        let mut number = 0;
        while (&mut input).take(LONGEST as u64 + 2).read_until(b'\n', &mut text)? > 0 {
            number += 1;
            if text.pop_if(|last| *last == b'\n').is_some() {
                text.pop_if(|last| *last == b'\r');
            } else if text.len() == LONGEST + 2 {
                input.skip_until(b'\n')?;
            }
            let mut line = pool.vacancy()?.reuse(Line::default);
            (line.number, line.refusals) = (number, 0);
            line.text.clear();
            match line.text.extend_from_slice(&text) {
                Ok(()) if to.post_timeout(line, Duration::MAX).is_ok() => {}
                Ok(()) => return Ok(()), // The sender has given up.
                Err(_) => warn(format_args!("line {number} is not sent: over {LONGEST} bytes")),
            }
            text.clear();
        }
        input.get_ref().progress.total.get_or_init(|| number);
        Ok(())
    }

    /// Goes to the start of the file if it was truncated, or to that of one that has its name now.
    fn start_again(&mut self) -> io::Result<bool> {
        let (named, ours) = (fs::metadata(&self.path), self.file.metadata()?);
        let at = self.file.stream_position()?;
        // Until a new file has bytes, its writer may still be adding to the old one.
        if ours.len() == at && named.is_ok_and(|it| it.ino() != ours.ino() && it.len() > 0) {
            self.file = File::open(&self.path)?;
        } else if ours.len() >= at {
            return Ok(false);
        }
        warn(format_args!("{} was truncated or replaced", self.path.display()));
        self.file.rewind().map(|()| true)
    }
}

/// After a signal, the input ends as soon as there is nothing to read.
impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.allowance > 0 {
            let is_signalled = self.progress.is_signalled.load(Relaxed);
            let file = &mut [PollFd::new(&self.file, PollFlags::IN)];
            if poll(file, PAUSE.try_into().ok().as_ref())? > 0 {
                let count = self.file.read(buffer)?;
                self.allowance = self.allowance.saturating_sub(count * usize::from(is_signalled));
                if count > 0 || !self.follows {
                    self.is_mid_line = !buffer[..count].ends_with(b"\n");
                    return Ok(count);
                } else if !self.start_again()? {
                    std::thread::sleep(PAUSE);
                } else if std::mem::take(&mut self.is_mid_line) {
                    return b"\n".as_slice().read(buffer);
                } else {
                    continue;
                }
            }
            if is_signalled && self.is_mid_line {
                return Err(io::Error::other("stopped at an unfinished line, which is not sent"));
            } else if is_signalled {
                return Ok(0);
            }
        }
        Err(io::Error::other("stopped before the end"))
    }
}
