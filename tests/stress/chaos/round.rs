//! One runtime's life, and the audit at its end.

use std::num::NonZeroU8;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{mem, thread};

use fastrand::Rng;
use postlude::{Figures, Report, Scheduler};

use crate::actor::Actor;
use crate::books::{self, Column, lock, total};
use crate::cases;
use crate::faults::{self, maybe_unwinding};
use crate::hosts::{Host, StreamHost};
use crate::news::News;
use crate::world::{STATIONS, World};

/// The limit of a wait that should succeed.
pub const LONG: Duration = Duration::from_secs(60);
pub const THREADS: usize = 3;

/// A wait that has lost its wake-up still succeeds, but only at its limit.
pub fn promptly<T>(what: &str, wait: impl FnOnce() -> T) -> T {
    let (start, outcome) = (Instant::now(), wait());
    assert!(start.elapsed() < LONG, "{what} took until its limit");
    outcome
}

pub fn play<H: Host>(seed: u64) -> Figures {
    books::open();
    cases::open();
    let rng = &mut Rng::with_seed(seed);
    faults::seed(rng.u64(..));
    let (host, streams) = (H::start(rng), H::Streams::start(rng));
    if rng.u8(..4) == 0 {
        host.runtime().set_turn(NonZeroU8::new(rng.u8(1..)).unwrap());
    }
    let leaky = rng.u8(..3) == 0;
    let hasty = leaky || rng.u8(..3) == 0;
    // Rounds may grow with their seed, so that even a short run has many shutdowns.
    let scale = seed.clamp(16, 1 << 10).ilog2();
    let (burst, longest) = (1 << rng.u32(4..=scale), 4 << rng.u32(2..=scale));
    let device = streams.device(rng);
    let world = World::new(host.runtime(), H::HAS_OWN_PLATFORM, device, burst, leaky, rng);
    let crowd = Crowd::start(&host, &world, rng);

    let mut actor = Actor::new(world.clone(), STATIONS, host.remote().is_some(), rng.fork());
    for _ in 0..rng.u32(..longest) {
        actor.act();
        actor.staff(host.runtime());
        let _held = actor.maybe_hold();
        maybe_unwinding(16, || {
            host.serve(&world, rng);
            streams.serve(&world, rng);
        });
    }
    let streams_report = streams.stop(rng.choice([Duration::ZERO, LONG]).unwrap());
    // Traffic would hide a lost wake-up, so some rounds fall quiet first.
    let crowd = (leaky || rng.u8(..3) > 0).then_some(crowd);
    if crowd.is_none() {
        promptly("falling idle", || host.settle());
    } else if rng.bool() {
        actor.ask_a_handler_to_stop();
        host.serve(&world, rng);
    }
    let limit = if hasty { Duration::from_micros(rng.u64(..500)) } else { LONG };
    let report = promptly("shutdown", || maybe_unwinding(4, || host.stop(limit)));
    assert!(hasty || !report.timed_out, "{report}");
    drop((crowd, actor));
    await_stragglers(streams.runtime(), &streams_report);
    await_stragglers(host.runtime(), &report);
    audit(host.runtime(), &world)
}

/// Threads that act until this is dropped.
struct Crowd {
    stop: Arc<AtomicBool>,
    threads: Vec<thread::JoinHandle<()>>,
}

impl Crowd {
    fn start<H: Host>(host: &H, world: &Arc<World>, rng: &mut Rng) -> Self {
        let stop = Arc::<AtomicBool>::default();
        let threads = (1..=rng.usize(..=H::THREADS)).map(|number| {
            let (stop, remote) = (stop.clone(), host.remote());
            let mut actor =
                Actor::new(world.clone(), STATIONS + number, remote.is_some(), rng.fork());
            thread::spawn(move || {
                while !stop.load(Relaxed) {
                    actor.act();
                    remote.iter().for_each(|runtime| actor.staff(runtime));
                }
            })
        });
        Self { threads: threads.collect(), stop }
    }
}

impl Drop for Crowd {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        let failed = self.threads.drain(..).filter_map(|thread| thread.join().err()).count();
        assert!(failed == 0 || thread::panicking(), "a thread failed");
    }
}

/// A worker that the OS kept waiting can be left behind, and finishes by itself.
fn await_stragglers(scheduler: &Scheduler, report: &Report) {
    let Figures { accepted, handled, discarded, .. } = report.totals;
    assert!(!report.stuck.is_empty() || accepted == handled + discarded, "{report}");
    let start = Instant::now();
    while scheduler.handlers().next().is_some() {
        assert!(start.elapsed() < LONG, "{report}");
        thread::yield_now();
    }
}

fn audit(scheduler: &Scheduler, world: &World) -> Figures {
    world.device.audit();
    drop(mem::take(&mut *lock(&world.ignored)));
    let leaks = world.leaks.as_ref().map(|leaks| mem::take(&mut *lock(leaks))).unwrap_or_default();
    assert_eq!(scheduler.figures().reserved, leaks.completions.len(), "leaked completions");
    assert_eq!(world.packets.figures().depth, leaks.packets.len(), "leaked packets");
    drop(leaks);

    let totals = scheduler.figures();
    assert_eq!(totals.panicked, total(Column::Panics), "panics");
    assert_eq!(totals.accepted, totals.handled + totals.discarded);
    // Futures' wake-ups are messages too. Nobody is told of the refusal that ends a subscription,
    // nor whom a value reached before its clone panicked.
    let (futures, news) = (world.futures.as_ref(), world.news.as_ref());
    let all_posts_are_seen = futures.is_none() && news.is_none_or(News::is_counted);
    for (figure, column, is_exact) in [
        (totals.accepted, Column::Accepted, all_posts_are_seen),
        (totals.handled, Column::Calls, futures.is_none()),
        (totals.refused, Column::Refused, futures.is_none() && news.is_none()),
    ] {
        let counted = total(column);
        assert!(
            figure == counted || figure > counted && !is_exact,
            "{figure}, {counted} {column:?}"
        );
    }
    cases::audit();
    news.inspect(|news| news.audit());
    let tickets = futures.map_or(0, |futures| futures.tickets.figures().depth);
    assert_eq!((world.joins.figures().depth, tickets), (0, 0));
    assert_eq!((totals.depth, totals.reserved), (0, 0));
    assert_eq!((world.packets.figures().depth, world.replies.figures().depth), (0, 0));
    assert_eq!((world.bombs.figures().depth, world.bomb_replies.figures().depth), (0, 0));
    assert_eq!(total(Column::Handlers), 0, "handlers were not dropped once each");
    assert_eq!(
        [Column::Tokens, Column::Checksum].map(total),
        [0, 0],
        "payloads were lost or doubled"
    );
    totals
}
