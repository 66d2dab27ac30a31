//! tokio, with tasks behind bounded channels that send to each other.

use std::sync::Arc;
use std::thread;

use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot};

use super::tokio::new_runtime;
use crate::Result;
use crate::case::{Entries, Sample};
use crate::scenarios::hops::{self, Course, Network, ROOM, Route, Station, Token};

pub fn entries() -> Entries {
    hops::entries::<Tasks>()
}

pub struct Tasks;

impl Network for Tasks {
    fn run<R: Route>(course: &Course<R>, workers: usize) -> Result<Sample> {
        let runtime = match workers {
            1 => Builder::new_current_thread().build()?,
            _ => new_runtime(workers)?,
        };
        let (senders, receivers): (Vec<_>, Vec<_>) =
            (0..R::HANDLERS).map(|_| mpsc::channel(ROOM)).unzip();
        let senders: Arc<[_]> = senders.into();
        for (station, receiver) in course.stations().zip(receivers) {
            runtime.spawn(serve(station, receiver, Arc::clone(&senders)));
        }
        thread::scope(|scope| {
            // A current-thread runtime runs only while a thread blocks on it.
            let (_running, stopped) = oneshot::channel::<()>();
            if workers == 1 {
                scope.spawn(|| runtime.block_on(stopped));
            }
            course.time(|starts| {
                starts.into_iter().try_for_each(|(at, token)| Ok(senders[at].try_send(token)?))
            })
        })
    }
}

async fn serve<R: Route>(
    station: Station<R>,
    mut receiver: mpsc::Receiver<Token>,
    all: Arc<[mpsc::Sender<Token>]>,
) {
    let hop = |token| {
        if let Some((next, token)) = station.hop(token) {
            assert!(all[next].try_send(token).is_ok());
        }
    };
    // `recv` is the quicker for a lone token, and `recv_many` where tokens can gather.
    if R::TOKENS == 1 {
        while let Some(token) = receiver.recv().await {
            hop(token);
        }
    } else {
        let mut batch = Vec::new();
        while receiver.recv_many(&mut batch, ROOM).await > 0 {
            batch.drain(..).for_each(hop);
        }
    }
}
