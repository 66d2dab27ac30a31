//! Who takes part, and in what. A contender sits out the scenarios that it has no means for.

#[cfg(feature = "actix")]
mod actix;
mod channels;
#[cfg(target_os = "linux")]
mod event_loops;
mod opensm;
mod postlude;
mod postlude_agents;
pub mod postlude_hops;
#[cfg(target_os = "linux")]
mod postlude_loop;
mod postlude_probes;
mod rayon;
mod rtrb;
mod stakker;
#[cfg(target_os = "linux")]
mod timers;
mod tokio;
mod tokio_agents;
pub mod tokio_hops;
mod tokio_probes;

use crate::case::{Case, Entries};
use crate::scenarios::ORDER;

/// Every case that can run on this machine, in the order of the report.
pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut enter = |contender, entries: Entries| {
        for (scenario, run) in entries {
            cases.push(Case { scenario, contender, run: Box::new(run) });
        }
    };

    enter("postlude", postlude::entries());
    enter("postlude", postlude_agents::entries());
    enter("postlude", postlude_hops::entries());
    enter("postlude", postlude_probes::entries());
    enter("crossbeam", channels::entries::<channels::Crossbeam>());
    enter("kanal", channels::entries::<channels::Kanal>());
    enter("std", channels::entries::<channels::Std>());
    enter("rayon", rayon::entries());
    enter("tokio", tokio::entries());
    enter("tokio", tokio_agents::entries());
    enter("tokio", tokio_hops::entries());
    enter("tokio", tokio_probes::entries());
    #[cfg(feature = "actix")]
    enter("actix", actix::entries());
    enter("stakker", stakker::entries());
    enter("rtrb", rtrb::entries());
    match opensm::entries() {
        Ok(entries) => enter("opensm", entries),
        Err(why) => eprintln!("postlude-bench: skipping opensm (Debian's libopensm-dev): {why}"),
    }
    #[cfg(target_os = "linux")]
    {
        enter("postlude", postlude_loop::entries());
        enter("epoll", event_loops::raw_entries());
        enter("mio", event_loops::mio_entries());
        enter("calloop", event_loops::calloop_entries());
        enter("postlude", timers::postlude_entries());
        enter("tokio", timers::tokio_entries());
        enter("calloop", timers::calloop_entries());
    }

    cases.sort_by_key(|case| {
        let rank = ORDER.iter().position(|s| s.name == case.scenario.name);
        rank.unwrap_or(ORDER.len())
    });
    cases
}
