//! Regions that processes share, on Linux.
//!
//! A region is a memfd whose size is sealed, since touching a mapping that has been cut short
//! would kill the process. Others find it by its name, among its creator's descriptors in `/proc`.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::marker::PhantomData;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fmt, ptr, slice};

use postlude_core::{Region, Word};
use rustix::fs::{MemfdFlags, Mode, OFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// The filesystem of an ordinary memfd. On one of huge pages, a hole can be a fatal fault too.
const TMPFS: rustix::fs::FsWord = 0x0102_1994;

/// Held while a descriptor is being opened, so that a key is never seen twice in this process.
static OPENING: Mutex<()> = Mutex::new(());

/// Memory for a [`Region`] that other processes can attach to. It lasts until all have dropped it,
/// and leaves nothing behind if they are killed.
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
    /// [`ErrorKind::AlreadyExists`] if this process has made one of this key and width, or the
    /// OS's own.
    pub fn create(key: u64, size: usize) -> io::Result<Self> {
        let _opening = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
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
    /// `/proc/PID/fd`, which the same user has.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NotFound`] if there is no such process, or it has no region of this key and
    /// width; [`ErrorKind::InvalidData`] if it has one that could shrink; or the OS's own.
    pub fn attach(pid: u32, key: u64) -> io::Result<Self> {
        let _opening = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        let missing = || io::Error::new(ErrorKind::NotFound, "the process has no such region");
        let name = Self::name(key);
        let path = find(pid, &name)?.ok_or_else(missing)?;
        // By now the number may stand for something else, so it is opened warily and checked again.
        let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        if !is_memfd(format!("/proc/self/fd/{}", file.as_raw_fd()).as_ref(), &name) {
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

fn find(process: impl fmt::Display, name: &str) -> io::Result<Option<PathBuf>> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd"))?;
    Ok(descriptors.flatten().map(|entry| entry.path()).find(|path| is_memfd(path, name)))
}

fn is_memfd(link: &Path, name: &str) -> bool {
    fs::read_link(link).is_ok_and(|target| target == Path::new(&format!("/memfd:{name} (deleted)")))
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
