//! Regions that processes share, on Linux.
//!
//! A region is a memfd whose size is sealed, since touching a mapping that has been cut short
//! would kill the process. Others find it by its name, among its creator's descriptors in `/proc`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fmt, ptr, slice};

use postlude_core::{Region, Word};
use rustix::fs::{MemfdFlags, Mode, OFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use crate::fork::Process;

/// The filesystem of an ordinary memfd. On one of huge pages, a hole can be a fatal fault too.
const TMPFS: rustix::fs::FsWord = 0x0102_1994;

/// Memory for a [`Region`] that other processes can attach to. It lasts until all have dropped it,
/// and leaves nothing behind if they are killed.
///
/// A forked child's copy shares the same words. Dropping it leaves the parent's as it is.
///
/// ```
/// # use postlude_std::SharedRegion;
/// let counters = SharedRegion::<u64>::create(7, 64)?;
/// counters.view().fetch_add(8, 5)?;
///
/// // in any process of the same user
/// # let pid = std::process::id();
/// let seen = SharedRegion::<u64>::attach(pid, 7)?;
/// assert_eq!(seen.view().load(8)?, 5);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SharedRegion<W> {
    key: u64,
    start: *mut std::ffi::c_void,
    size: usize,
    /// The creator keeps it open, to be found.
    _file: Option<File>,
    word: PhantomData<W>,
}

// SAFETY: the mapping belongs to no thread, and is reached only through atomics.
unsafe impl<W: Word> Send for SharedRegion<W> {}
// SAFETY: as for `Send`.
unsafe impl<W: Word> Sync for SharedRegion<W> {}

impl<W: Word> SharedRegion<W> {
    /// Makes `size` bytes of zeros, which others can attach to for as long as this is kept.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidInput`] unless `size` is one or more whole words,
    /// [`ErrorKind::AlreadyExists`] if this process has made or inherited one of this key and
    /// width, or the OS's own.
    pub fn create(key: u64, size: usize) -> io::Result<Self> {
        let _opening = lock_opening();
        let name = Self::name(key);
        if find("self", &name)?.is_some() {
            return Err(io::Error::new(ErrorKind::AlreadyExists, "a region has that key already"));
        }
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = File::from(rustix::fs::memfd_create(name, flags)?);
        file.set_len(size as u64)?;
        rustix::fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        let mut region = Self::map(key, &file)?;
        region._file = Some(file);
        Ok(region)
    }

    /// Attaches to the region that process `pid` created as `key`. That takes the right to read
    /// `/proc/PID/fd`, which the same user has while the process is *dumpable*.
    ///
    /// A process stops being dumpable when it changes its user or group, as a daemon that drops
    /// its privileges does, or runs from a file that grants it any. It can allow attaching again
    /// with `prctl(PR_SET_DUMPABLE, 1)`, which also lets that user debug it and read its memory.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotFound`] if there is no such process, or it has no region of this key and
    /// width; [`ErrorKind::PermissionDenied`] if it is another user's, has capabilities that the
    /// caller lacks, or is not dumpable; [`ErrorKind::InvalidData`] if it has a region that could
    /// shrink; or the OS's own.
    pub fn attach(pid: u32, key: u64) -> io::Result<Self> {
        let _opening = lock_opening();
        let missing = || io::Error::new(ErrorKind::NotFound, "the process has no such region");
        let name = Self::name(key);
        let path = find(pid, &name).map_err(explain_denial)?.ok_or_else(missing)?;
        // By now the number may stand for something else, so it is opened warily and checked again.
        let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = rustix::fs::open(path, flags, Mode::empty());
        let file = File::from(file.map_err(|errno| explain_denial(errno.into()))?);
        if !is_memfd(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref(), &name)? {
            return Err(missing());
        }
        Self::map(key, &file)
    }

    /// Its words.
    pub fn view(&self) -> Region<'_, W> {
        // SAFETY: the mapping is page-aligned, has this size, cannot shrink, and lasts as long as
        // `self`. Any bits are a valid atomic, and this process reaches them in no other way.
        let words = unsafe { slice::from_raw_parts(self.start.cast(), self.size / size_of::<W>()) };
        Region::new(self.key, words)
    }

    fn name(key: u64) -> String {
        format!("postlude-{key}-u{}", 8 * size_of::<W>())
    }

    fn map(key: u64, file: &File) -> io::Result<Self> {
        // Asked before the size is, which is then certain to last.
        let sealed = rustix::fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK);
        if !sealed || rustix::fs::fstatfs(file)?.f_type != TMPFS {
            return Err(io::Error::new(ErrorKind::InvalidData, "the region could shrink"));
        }
        let size = usize::try_from(file.metadata()?.len()).map_err(io::Error::other)?;
        if size == 0 || !size.is_multiple_of(size_of::<W>()) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "a region is one or more words"));
        }
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, so no other mapping is disturbed.
        let start = unsafe { mmap(ptr::null_mut(), size, access, MapFlags::SHARED, file, 0) }?;
        Ok(Self { key, start, size, _file: None, word: PhantomData })
    }
}

/// Held while a descriptor is being opened, so that a key is never seen twice in this process. A
/// forked child makes a lock of its own, since a thread that it lacks may hold its parent's.
fn lock_opening() -> MutexGuard<'static, ()> {
    static LOCK: AtomicPtr<(Process, Mutex<()>)> = AtomicPtr::new(ptr::null_mut());
    loop {
        let seen = LOCK.load(Acquire);
        // SAFETY: it is null, or a box that was leaked below and is only ever shared.
        if let Some((_, lock)) = unsafe { seen.as_ref() }.filter(|(owner, _)| owner.is_current()) {
            return lock.lock().unwrap_or_else(PoisonError::into_inner);
        }
        // A thread that loses this race leaks a few bytes, once.
        let fresh = Box::into_raw(Box::new((Process::current(), Mutex::new(()))));
        let _ = LOCK.compare_exchange(seen, fresh, AcqRel, Acquire);
    }
}

fn find(process: impl fmt::Display, name: &str) -> io::Result<Option<PathBuf>> {
    for path in fs::read_dir(format!("/proc/{process}/fd"))?.flatten().map(|entry| entry.path()) {
        if is_memfd(&path, name)? {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

fn is_memfd(link: &Path, name: &str) -> io::Result<bool> {
    match fs::read_link(link) {
        Ok(target) => Ok(target == Path::new(&format!("/memfd:{name} (deleted)"))),
        // The right to list a process's descriptors is not the right to follow them.
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => Err(cause),
        // It has been closed meanwhile.
        Err(_) => Ok(false),
    }
}

fn explain_denial(cause: io::Error) -> io::Error {
    const WHY: &str = "the process is another user's, is more privileged, or is not dumpable, as \
                       after dropping privileges; it can undo that with prctl(PR_SET_DUMPABLE, 1)";
    match cause.kind() {
        kind @ ErrorKind::PermissionDenied => io::Error::new(kind, format!("{cause}: {WHY}")),
        _ => cause,
    }
}

impl<W> Drop for SharedRegion<W> {
    fn drop(&mut self) {
        // SAFETY: this is the whole of a mapping that `map` made, and every view borrowed `self`.
        let _ = unsafe { munmap(self.start, self.size) };
    }
}

impl<W: Word> fmt::Debug for SharedRegion<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SharedRegion").field(&self.view()).finish()
    }
}
