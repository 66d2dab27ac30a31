//! Shared regions. Keys belong to the process, so each case has its own.

use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread;
use std::time::Instant;

use postlude::{Region, RegionError, SharedRegion};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{DumpableBehavior, Uid, geteuid, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities, set_thread_uid};

use crate::epoll::unix::{fork, status_of};
use crate::process;

macro_rules! every_operation {
    ($name:ident, $word:ty, $atomic:ty) => {
        #[test]
        fn $name() {
            const SECOND: usize = size_of::<$word>();
            let words = [const { <$atomic>::new(0) }; 3];
            let regions = [Region::<$word>::new(1, &[]), Region::new(2, &words)];
            assert_eq!(Region::find(&regions, 3).unwrap_err(), RegionError::UnknownKey);
            let region = Region::find(&regions, 2).unwrap();

            assert_eq!(region.swap(SECOND, <$word>::MAX), Ok(0));
            assert_eq!(region.fetch_add(SECOND, 0b1101), Ok(<$word>::MAX));
            assert_eq!(region.fetch_and(SECOND, 0b0110), Ok(0b1100));
            assert_eq!(region.fetch_or(SECOND, 0b0101), Ok(0b0100));
            assert_eq!(region.fetch_xor(SECOND, 0b0011), Ok(0b0101));
            assert_eq!(region.compare_swap(SECOND, 0, 9), Ok(0b0110));
            assert_eq!(region.compare_swap(SECOND, 0b0110, 7), Ok(0b0110));

            for offset in (1..SECOND).chain([usize::MAX]) {
                assert_eq!(region.swap(offset, 1), Err(RegionError::Misaligned));
            }
            for offset in [region.size(), usize::MAX - SECOND + 1] {
                assert_eq!(region.swap(offset, 1), Err(RegionError::OutOfRange));
            }
            assert_eq!([0, 1, 2].map(|index| region.load(index * SECOND)), [Ok(0), Ok(7), Ok(0)]);
        }
    };
}

every_operation!(operations_on_32_bits_return_the_old_value_or_refuse_the_offset, u32, AtomicU32);
every_operation!(operations_on_64_bits_return_the_old_value_or_refuse_the_offset, u64, AtomicU64);

#[test]
fn four_processes_add_a_million_each_and_all_see_distinct_old_values() {
    const EACH: usize = 1_000_000;
    const KEYS: [u64; 2] = [10, 11];
    const ARRIVED: usize = 0;
    const TOTAL: usize = 8;

    if let Some(role) = process::role() {
        let parent = std::os::unix::process::parent_id();
        let counters = SharedRegion::<u64>::attach(parent, KEYS[0]).unwrap();
        let seen = SharedRegion::<u32>::attach(parent, KEYS[1]).unwrap();
        let (counters, seen, start) = (counters.view(), seen.view(), Instant::now());
        counters.fetch_add(ARRIVED, 1).unwrap();
        while counters.load(ARRIVED) != Ok(4) {
            assert!(start.elapsed() < crate::PATIENCE);
            thread::yield_now();
        }
        for index in role * EACH..(role + 1) * EACH {
            seen.swap(4 * index, counters.fetch_add(TOTAL, 1).unwrap() as u32).unwrap();
        }
        return;
    }

    let counters = SharedRegion::<u64>::create(KEYS[0], 16).unwrap();
    let seen = SharedRegion::<u32>::create(KEYS[1], 4 * 4 * EACH).unwrap();
    [0, 1, 2, 3].map(process::spawn).into_iter().for_each(process::join);
    assert_eq!(counters.view().load(TOTAL), Ok(4 * EACH as u64));
    let (seen, mut taken) = (seen.view(), vec![false; 4 * EACH]);
    for index in 0..4 * EACH {
        let old = seen.load(4 * index).unwrap();
        assert!(!std::mem::replace(&mut taken[old as usize], true), "{old} was seen twice");
    }
}

#[test]
fn another_process_cannot_shrink_a_region() {
    if process::role().is_some() {
        let parent = format!("/proc/{}/fd", std::os::unix::process::parent_id());
        let mut links = fs::read_dir(parent).unwrap().flatten().map(|entry| entry.path());
        let names = |link: &_| {
            fs::read_link(link).is_ok_and(|to| to.to_string_lossy().contains("postlude-20-"))
        };
        let file = File::options().write(true).open(links.find(names).unwrap()).unwrap();
        assert_eq!(file.set_len(0).unwrap_err().kind(), ErrorKind::PermissionDenied);
        return;
    }
    let region = SharedRegion::<u32>::create(20, 8192).unwrap();
    process::join(process::spawn(0));
    assert_eq!(region.view().fetch_add(8188, 1), Ok(0));
}

#[test]
fn a_region_that_could_shrink_is_not_attached() {
    let unsealed = File::from(memfd_create("postlude-30-u64", MemfdFlags::CLOEXEC).unwrap());
    unsealed.set_len(4096).unwrap();
    let refused = SharedRegion::<u64>::attach(std::process::id(), 30).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::InvalidData);
}

#[test]
fn a_region_is_found_by_key_and_width_and_outlives_its_creator() {
    let attach = |key| SharedRegion::<u64>::attach(std::process::id(), key);
    let created = SharedRegion::<u64>::create(40, 8).unwrap();
    assert_eq!(SharedRegion::<u64>::create(40, 8).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(attach(4).unwrap_err().kind(), ErrorKind::NotFound);
    let narrow = SharedRegion::<u32>::attach(std::process::id(), 40);
    assert_eq!(narrow.unwrap_err().kind(), ErrorKind::NotFound);

    let attached = attach(40).unwrap();
    created.view().swap(0, 5).unwrap();
    drop(created);
    assert_eq!(attached.view().load(0), Ok(5));
    assert_eq!(attach(40).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn a_size_that_is_not_whole_words_is_an_error() {
    for size in [0, 4, 9, usize::MAX] {
        let refused = SharedRegion::<u64>::create(50, size).unwrap_err();
        assert_eq!(refused.kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn attaching_to_a_process_that_is_not_dumpable_is_refused_with_the_cause_and_the_cure() {
    process::alone(|| {
        let (mut ours, mut theirs) = UnixStream::pair().unwrap();
        // Root may look into any process, unless it gives that up.
        let none = CapabilitySet::empty();
        let powerless = CapabilitySets { effective: none, permitted: none, inheritable: none };
        let daemon = fork(|| {
            set_capabilities(None, powerless).unwrap();
            set_dumpable_behavior(DumpableBehavior::NotDumpable).unwrap();
            let _region = SharedRegion::<u64>::create(60, 8).unwrap();
            for next in [DumpableBehavior::Dumpable, DumpableBehavior::NotDumpable] {
                theirs.write_all(b"x").and_then(|()| theirs.read_exact(&mut [0])).unwrap();
                set_dumpable_behavior(next).unwrap();
            }
        });
        drop(theirs);
        let attach = || SharedRegion::<u64>::attach(daemon.as_raw_pid() as u32, 60);
        let assert_refused = || {
            let refused = attach().unwrap_err();
            assert_eq!(refused.kind(), ErrorKind::PermissionDenied);
            assert!(refused.to_string().contains("PR_SET_DUMPABLE"), "{refused}");
        };

        ours.read_exact(&mut [0]).unwrap();
        // Root can list the descriptors and not follow them. Anyone else can do neither.
        if geteuid().is_root() {
            let as_nobody = || set_thread_uid(Uid::from_raw(65534)).map(|()| assert_refused());
            thread::scope(|scope| _ = scope.spawn(as_nobody).join().unwrap());
        }
        set_capabilities(None, powerless).unwrap();
        assert_refused();
        ours.write_all(b"x").and_then(|()| ours.read_exact(&mut [0])).unwrap();
        attach().unwrap();
        ours.write_all(b"x").unwrap();
        assert!(status_of(daemon).success());
    });
}

#[test]
fn a_forked_child_shares_a_region_and_opens_others_whatever_a_thread_was_doing_at_the_fork() {
    const CHILDREN: u64 = 20;
    process::alone(|| {
        let (mut region, done) = (SharedRegion::<u64>::create(70, 8).ok(), AtomicBool::new(false));
        let parent = std::process::id();
        let mut child = || {
            region.take().unwrap().view().fetch_add(0, 1).unwrap();
            SharedRegion::<u64>::attach(parent, 70).unwrap().view().fetch_add(0, 1).unwrap();
            SharedRegion::<u64>::create(71, 8).unwrap();
        };
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    SharedRegion::<u64>::attach(parent, 72).unwrap_err();
                }
            });
            let all_exit = (0..CHILDREN).all(|_| status_of(fork(&mut child)).success());
            done.store(true, Relaxed);
            assert!(all_exit);
        });
        assert_eq!(region.unwrap().view().load(0), Ok(2 * CHILDREN));
    });
}
