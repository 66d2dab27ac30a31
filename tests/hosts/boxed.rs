//! Handlers on the heap: those whose type is chosen at run time, and those that own their sources.

use std::panic::resume_unwind;
use std::sync::mpsc;
use std::time::Duration;

use postlude::*;

use crate::PATIENCE;

fn life(event: LifeEvent) -> &'static str {
    if event == LifeEvent::Start { "start" } else { "stop" }
}

#[test]
fn a_boxed_handler_is_told_of_its_life_and_restarted() {
    let (sim, (said, heard)) = (Sim::new(), mpsc::channel());
    sim.allow_panics();
    let boxed: Box<dyn Handler<&str> + Send> = Box::new(restarting(1, PATIENCE, move || {
        let said = said.clone();
        with_life(life, move |word| match word {
            "poison" => resume_unwind(Box::new(())),
            _ => said.send(word).unwrap(),
        })
    }));
    let inbox = sim.register(2, boxed).unwrap();
    ["poison", "after"].into_iter().for_each(|word| inbox.post(word).unwrap());
    sim.shutdown(PATIENCE);
    assert_eq!(heard.iter().collect::<Vec<_>>(), ["start", "start", "after", "stop"]);
}

#[test]
fn a_boxed_concurrent_closure_has_its_context_and_is_told_of_its_life() {
    let (pool, (said, heard)) =
        (ThreadPool::builder().workers(2).build().unwrap(), mpsc::channel());
    let echo = concurrent_with_context(move |word, cx| {
        said.send(word).unwrap();
        if word == "start" {
            cx.post("echo").unwrap();
        }
    });
    let boxed: Box<dyn ConcurrentHandler<&str> + Send> = Box::new(with_life(life, echo));
    pool.register_concurrent(1, Options::new(), boxed).unwrap();
    pool.wait_idle(PATIENCE).unwrap();
    assert!(pool.shutdown(PATIENCE).is_clean());
    assert_eq!(heard.iter().collect::<Vec<_>>(), ["start", "echo", "stop"]);
}

#[test]
fn a_runtime_builds_a_handler_of_any_size_that_owns_its_timer() {
    let (sim, (said, heard)) = (Sim::new(), mpsc::channel());
    let build = |me: &Registration<Tick>| {
        let (timer, mut left) = (me.tick_every(Duration::from_secs(1))?, [3_u64; 64]);
        Ok::<_, Box<dyn std::error::Error>>(move |_: Tick| {
            left[0] -= 1;
            said.send(left[0]).unwrap();
            if left[0] == 0 {
                timer.cancel();
            }
        })
    };
    sim.try_register_from(1, "countdown", build).unwrap();
    sim.advance(Duration::from_secs(10));
    assert!(heard.try_iter().eq([2, 1, 0]));
    let none = sim.register_from(0, "", |_| drop::<()>);
    assert_eq!(none.unwrap_err(), SetupError::BadCapacity);
}
