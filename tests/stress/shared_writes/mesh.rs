//! Serial handlers that each do some work, and pass a token on to one chosen at random.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use postlude::{Context, Mailbox, Runtime, Scheduler, with_context};

const HANDLERS: usize = 100;
const TOKENS: usize = 100;
pub const LONG: Duration = Duration::from_secs(60);

/// They are static, so that their addresses are known. Each has room for every token.
static MAILBOXES: [Mailbox<Token, TOKENS>; HANDLERS] = [const { Mailbox::new() }; HANDLERS];

struct Token {
    hops_left: u64,
    route: fastrand::Rng,
}

pub fn has_address(address: usize) -> bool {
    address.wrapping_sub(MAILBOXES.as_ptr().addr()) < size_of_val(&MAILBOXES)
}

pub struct Mesh {
    finished: Receiver<()>,
    workers: Arc<AtomicUsize>,
}

impl Mesh {
    /// Each hop calls `work`. There can be one mesh at a time, until its runtime has shut down.
    pub fn new(runtime: &Runtime, work: impl Fn(&Scheduler) + Clone + Send + 'static) -> Self {
        thread_local!(static HAS_HOPPED: Cell<bool> = const { Cell::new(false) });

        let ((finish, finished), workers) = (channel(), Arc::<AtomicUsize>::default());
        for mailbox in &MAILBOXES {
            let (finish, workers, work) = (finish.clone(), workers.clone(), work.clone());
            let hop = move |mut token: Token, cx: &Context<'_, Token>| {
                work(cx.scheduler());
                if !HAS_HOPPED.replace(true) {
                    workers.fetch_add(1, Relaxed);
                }
                token.hops_left -= 1;
                match token.hops_left {
                    0 => finish.send(()).unwrap(),
                    _ => assert!(MAILBOXES[token.route.usize(..HANDLERS)].post(token).is_ok()),
                }
            };
            runtime.register(mailbox.address(), with_context(hop)).unwrap();
        }
        Self { finished, workers }
    }

    /// Posts the tokens, which share so many hops between them.
    pub fn start(&self, hops: u64) {
        for (seed, mailbox) in (0..TOKENS as u64).zip(&MAILBOXES) {
            let token =
                Token { hops_left: hops / TOKENS as u64, route: fastrand::Rng::with_seed(seed) };
            assert!(mailbox.post(token).is_ok());
        }
    }

    pub fn wait(&self) {
        (0..TOKENS).for_each(|_| self.finished.recv_timeout(LONG).unwrap());
    }

    /// How many have made a hop.
    pub fn workers(&self) -> usize {
        self.workers.load(Relaxed)
    }
}
