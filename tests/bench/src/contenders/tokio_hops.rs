//! tokio, with tasks behind bounded channels that send to each other.

use std::sync::Arc;
use std::thread;

use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot};

use super::tokio::new_runtime;
use crate::Result;
use crate::case::{Entries, Sample};
use crate::scenarios::hops::{self, Course, Network, ROOM, Route};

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
        for (station, mut receiver) in course.stations().zip(receivers) {
            let all = Arc::clone(&senders);
            runtime.spawn(async move {
                while let Some(token) = receiver.recv().await {
                    if let Some((next, token)) = station.hop(token) {
                        assert!(all[next].try_send(token).is_ok());
                    }
                }
            });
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
