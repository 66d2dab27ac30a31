//! One life of the agent, and what must hold of any.

use std::collections::{BTreeMap, BTreeSet};
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;
use std::{env, iter};

use postlude::epoll::SIGTERM;
use postlude::sim::Explorer;
use postlude::{Group, Instant, Platform, Report, Sim};

use crate::client::{Client, End, Step};
use crate::counters::Counters;
use crate::options::Options;
use crate::{HAS_DIED, Result, listener, ms, server};

/// If nothing has stopped the agent by then, SIGTERM does. Every script has long ended.
const CLOSING_TIME: Duration = Duration::from_secs(20);

/// No two regions of one process may have the same.
static NEXT_KEY: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
pub struct Scene {
    /// The agent's command line.
    pub options: &'static str,
    pub clients: Vec<Vec<Step>>,
    /// Each comes so many milliseconds after the one before.
    pub signals: Vec<(u64, i32)>,
    pub failed_accepts: u64,
    /// How many fewer watches and timers there is room for than the agent asks.
    pub missing_sources: usize,
    /// It may exit with an internal error.
    pub may_die: bool,
}

pub struct Life {
    pub ends: Vec<End>,
    pub counters: BTreeMap<String, u64>,
    pub report: Report,
    /// For each signal that was sent, when, and whether the process outlived it.
    pub signals: Vec<(Duration, bool)>,
    pub has_died: bool,
    pub stopped_at: Duration,
    /// The bytes of those that were answered, and those of all.
    bytes: (u64, u64),
}

/// `POSTLUDE_EXPLORE_TIMES` multiplies the number of seeds, for a wider search.
pub fn explorer(seeds: u64) -> Explorer {
    let times = env::var("POSTLUDE_EXPLORE_TIMES").map_or(1, |text| text.parse().unwrap());
    Explorer::new().seeds(0..seeds * times)
}

impl Scene {
    /// Has `check` pass every life, and returns the ways in which each client has ended.
    pub fn explore(
        self,
        explorer: Explorer,
        check: impl Fn(&Life) + Send + 'static,
    ) -> Vec<Vec<End>> {
        let options = Options::parse(self.options.split_whitespace()).unwrap();
        let ((tell, told), clients) = (mpsc::channel(), self.clients.len());
        explorer.sources(server::sources(&options) - self.missing_sources).run(move |sim| {
            let life = self.play(sim, &options)?;
            check(&life);
            Ok(tell.send(life.ends)?)
        });
        let mut seen = vec![BTreeSet::new(); clients];
        for ends in told {
            iter::zip(&mut seen, ends).for_each(|(seen, end)| _ = seen.insert(end));
        }
        seen.into_iter().map(Vec::from_iter).collect()
    }

    fn play(&self, sim: &Sim, options: &Options) -> Result<Life> {
        let pool = sim.thread_pool(3)?;
        let group = Group::new(&[sim, &pool])?;
        let counters = Counters::new(NEXT_KEY.fetch_add(1, Relaxed))?;
        let _monitor = server::register(sim, sim.watcher()?, &pool, options, &counters)?;
        listener::FAILURES.set(self.failed_accepts);
        HAS_DIED.set(false);
        if self.may_die {
            sim.allow_panics();
        }
        // Nobody connects or signals before it says that it is listening.
        sim.run_until_idle();

        let start = |(index, script)| Client::start(sim, index, script);
        let clients = Vec::from_iter(self.clients.iter().cloned().enumerate().map(start));
        let signals = self.send_signals(sim)?;
        let has_ended = || sim.is_stopped() || HAS_DIED.get();
        let end = || poll_fn(|_| if has_ended() { Poll::Ready(()) } else { Poll::Pending });
        if sim.wait(end(), CLOSING_TIME).is_err() {
            sim.signal_sender()?.send(SIGTERM);
            sim.wait(end(), 2 * options.shutdown_limit())?;
        }
        let (has_died, stopped_at) = (HAS_DIED.get(), since_start(sim.now()));
        let report = group.shutdown(options.shutdown_limit());

        let ends = Vec::from_iter(clients.iter().map(|client| client.end(options.idle_timeout)));
        let answered = iter::zip(&clients, &ends).filter(|(_, end)| **end == End::Answered);
        let bytes = (
            answered.map(|(client, _)| client.bytes_sent()).sum(),
            clients.iter().map(Client::bytes_sent).sum(),
        );
        let parse = |(name, count): (&str, &str)| (name.into(), count.parse().unwrap());
        let counters =
            counters.to_string().lines().filter_map(|it| it.split_once('\t')).map(parse).collect();
        let signals = signals.try_iter().collect();
        Ok(Life { ends, counters, report, signals, has_died, stopped_at, bytes })
    }

    fn send_signals(&self, sim: &Sim) -> Result<mpsc::Receiver<(Duration, bool)>> {
        let (process, clock, (tell, told)) = (sim.signal_sender()?, sim.clock(), mpsc::channel());
        let (mut script, mut next) = (self.signals.clone().into_iter(), None);
        sim.outside("kill", move || {
            if let Some(number) = next {
                tell.send((since_start(clock.now()), process.send(number))).ok()?;
            }
            let (wait, number) = script.next()?;
            next = Some(number);
            Some(ms(wait))
        });
        Ok(told)
    }
}

fn since_start(time: Instant) -> Duration {
    time.duration_since(Instant::ZERO)
}

impl Life {
    /// Each client that was accepted has its line, and the counters say what the clients saw.
    pub fn assert_accounted_for(&self) {
        let Self { ends, counters, bytes, .. } = self;
        let clients = |like: &[End]| ends.iter().filter(|end| like.contains(end)).count() as u64;
        assert_eq!(clients(&[End::Dropped]), 0, "one was told nothing: {ends:?}");
        let kinds = [
            ("answered", &[End::Answered][..]),
            ("failed", &[End::Failed]),
            ("timed-out", &[End::Idle, End::TooSlow]),
            ("cut-off", &[End::CutOff]),
            ("refused", &[End::Refused]),
        ];
        let ended: u64 = kinds[..4].iter().map(|&(name, _)| counters[name]).sum();
        assert_eq!(counters["accepted"], ended, "{counters:?}");
        // Those that left cannot say how they ended.
        let unseen = kinds.iter().map(|&(name, like)| counters[name].checked_sub(clients(like)));
        let unseen = unseen.sum::<Option<u64>>();
        assert!(unseen.is_some_and(|it| it <= clients(&[End::Left])), "{ends:?}, {counters:?}");
        assert!((bytes.0..=bytes.1).contains(&counters["bytes"]), "{bytes:?}, {counters:?}");
    }

    pub fn assert_clean(&self) {
        self.assert_accounted_for();
        assert!(self.report.is_clean(), "{}", self.report);
    }

    /// It was clean, and had no client left to wait for at closing time.
    pub fn assert_served(&self) {
        self.assert_clean();
        assert!(self.stopped_at < CLOSING_TIME + ms(1000), "it stopped at {:?}", self.stopped_at);
    }
}
