//! One run of `ship`, wired as its `main` does it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use postlude::epoll::SIGTERM;
use postlude::{Address, Completion, Instant, Owned, Refusal, Report, Sim};

use crate::reader::Line;
use crate::sender::{Event, Sender, WINDOW};
use crate::server::{Conduct, Server};
use crate::{Progress, Result, ms};

pub const TIMEOUT: Duration = Duration::from_millis(200);
const QUEUE: usize = 4;
/// Far longer than any run needs.
const LIMIT: Duration = Duration::from_secs(120);

pub struct Shipment {
    pub lines: u64,
    pub troubles: &'static [Conduct],
    pub signal_at: Option<Duration>,
}

#[derive(Debug)]
pub struct End {
    /// It would exit with 0.
    pub has_succeeded: bool,
    pub took: Duration,
    pub report: Report,
}

impl Shipment {
    /// It fails if `ship` does not end, or counts a line that the server has not accepted.
    pub fn run(self, sim: &Sim) -> Result<End> {
        let (progress, server) = (Arc::<Progress>::default(), Arc::<Mutex<Server>>::default());
        server.lock().unwrap().troubles = self.troubles;
        let (watcher, dialled) = (sim.watcher()?, server.clone());
        let dial = Box::new(move || dialled.lock().unwrap().dial());
        let lines = postlude::mailbox(QUEUE)?;
        let sender = sim.try_register_from(1, "sender", |me| {
            let (watcher, progress, state) =
                (watcher.clone(), progress.clone(), Default::default());
            let timer = me.every(TIMEOUT, 0, |_| Event::Timer)?;
            let lines = me.add_mailbox(lines.clone(), Event::Line)?;
            Result::<_>::Ok(Sender {
                dial,
                watcher,
                timeout: TIMEOUT,
                timer,
                lines,
                progress,
                state,
            })
        })?;
        let _term = watcher.signal(&sender, SIGTERM, 0, |_| Event::Signal)?;
        let ended = sender.reserve(0, |_| Event::InputEnded)?;
        sim.outside("reader", reader(self.lines, lines, ended, progress.clone())?);

        let served = server.clone();
        sim.outside("server", move || served.lock().map(|mut it| it.serve()).ok().map(|()| ms(4)));
        if let Some(at) = self.signal_at {
            let (signals, mut pause) = (sim.signal_sender()?, Some(at));
            sim.outside("kill", move || {
                pause.take().or_else(|| signals.send(SIGTERM).then_some(None)?)
            });
        }
        sim.wait(sender.removed(), LIMIT)?;

        let took = sim.now().duration_since(Instant::ZERO);
        let accepted = BTreeSet::from_iter(server.lock().unwrap().accepted.iter().copied());
        let acknowledged = progress.acknowledged.load(Relaxed);
        let has_succeeded = progress.total.get() == Some(&acknowledged);
        assert!(acknowledged <= accepted.len() as u64);
        assert!(!has_succeeded || accepted.into_iter().eq(1..=acknowledged));
        Ok(End { has_succeeded, took, report: sim.shutdown(TIMEOUT) })
    }
}

/// What `Input::post_lines` does, a line at a step. After a signal the input ends.
fn reader(
    total: u64,
    to: Address<Owned<Line>>,
    ended: Completion<()>,
    progress: Arc<Progress>,
) -> Result<impl FnMut() -> Option<Duration> + Send> {
    let (pool, mut ended, mut posted) = (postlude::pool(WINDOW + QUEUE + 1)?, Some(ended), 0);
    Ok(move || {
        if posted < total && !progress.is_signalled.load(Relaxed) {
            let mut line = pool.vacancy().expect("the pool is never empty").reuse(Line::default);
            (line.number, line.refusals) = (posted + 1, 0);
            line.text = line.number.to_string().bytes().collect();
            match to.offer(line).map_err(|refused| refused.reason) {
                Ok(()) => posted += 1,
                Err(Refusal::Full) => return Some(ms(4)),
                Err(_) => return ended.take().map(|ended| ended.complete(())).and(None),
            }
            return Some(ms(u64::from(posted < 8)));
        }
        progress.total.get_or_init(|| posted);
        ended.take().map(|ended| ended.complete(())).and(None)
    })
}
