//! postlude's thread pool, with handlers that post to each other.

use std::sync::Arc;

use super::postlude::new_pool;
use crate::Result;
use crate::case::{Entries, Sample};
use crate::scenarios::hops::{self, Course, Network, ROOM, Route};

pub fn entries() -> Entries {
    hops::entries::<Handlers>()
}

pub struct Handlers;

impl Network for Handlers {
    fn run<R: Route>(course: &Course<R>, workers: usize) -> Result<Sample> {
        let pool = new_pool(workers)?;
        let mailboxes = (0..R::HANDLERS).map(|_| postlude::mailbox(ROOM));
        let mailboxes = mailboxes.collect::<Result<Arc<[_]>, _>>()?;
        for (station, mailbox) in course.stations().zip(mailboxes.iter()) {
            let all = Arc::clone(&mailboxes);
            pool.register(mailbox.clone(), move |token| {
                if let Some((next, token)) = station.hop(token) {
                    assert!(all[next].post(token).is_ok());
                }
            })?;
        }
        course.time(|starts| starts.into_iter().try_for_each(|(at, t)| Ok(mailboxes[at].post(t)?)))
    }
}
