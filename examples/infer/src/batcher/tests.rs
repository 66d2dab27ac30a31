use std::sync::mpsc::{Receiver, channel};

use postlude::Sim;
use postlude::sim::SimStream;
use postlude::stream::Stream;

use super::*;
use crate::model::{OnCpu, made_up, plain_loop, weights};

const TIMEOUT: Duration = Duration::from_millis(50);

struct Server {
    sim: Sim,
    streams: [SimStream; 2],
    requests: Address<Request>,
    answers: Address<Done<Scores>>,
    heard: Receiver<Done<Scores>>,
}

impl Server {
    fn start() -> Self {
        let (sim, (sender, heard)) = (Sim::new(), channel());
        let streams = [(); 2].map(|()| sim.stream(16).unwrap());
        let requests = start(&sim, streams.clone(), OnCpu(weights().into())).unwrap();
        let answers = sim.register(256, move |done| sender.send(done).unwrap()).unwrap().address();
        Self { sim, streams, requests, answers, heard }
    }

    fn ask(&self, count: usize) {
        for key in 0..count as u64 {
            let (done, _) = self.answers.request(TIMEOUT, key, Done::from).unwrap();
            self.requests.post(Request { features: made_up(key), done }).unwrap();
        }
        self.sim.run_until_idle();
    }

    /// How each request has ended since the last call. Scores must be the right ones.
    fn outcomes(&self) -> Vec<Result<(), Failure>> {
        let check = |key, scores| assert_eq!(scores, plain_loop(&weights(), &made_up(key)));
        self.heard.try_iter().map(|done| done.result.map(|it| check(done.key, it))).collect()
    }
}

#[test]
fn a_full_batch_goes_at_once_and_the_rest_at_its_deadline() {
    let server = Server::start();
    server.ask(3 * ROWS + 5);
    assert_eq!(server.outcomes(), [Ok(()); 3 * ROWS]);
    server.sim.advance(GATHER / 2);
    assert_eq!(server.outcomes(), []);
    server.sim.advance(GATHER / 2);
    assert_eq!(server.outcomes(), [Ok(()); 5]);
}

#[test]
fn behind_a_stalled_device_each_request_times_out_once_and_those_not_sent_never_are() {
    let server = Server::start();
    server.streams[1].pause();
    server.ask(4 * ROWS);
    server.sim.advance(TIMEOUT);
    assert_eq!(server.outcomes(), [Err(Failure::TimedOut); 4 * ROWS]);
    server.streams[1].resume();
    server.sim.advance(TIMEOUT);
    assert_eq!((server.outcomes(), server.streams[0].figures().accepted), (vec![], BATCHES as u64));
    server.ask(ROWS);
    assert_eq!(server.outcomes(), [Ok(()); ROWS]);
}

#[test]
fn a_fault_fails_each_request_once() {
    let server = Server::start();
    server.streams[1].pause();
    server.ask(3 * ROWS);
    server.streams[1].fault(Failure::Device(700));
    server.sim.advance(TIMEOUT);
    let expected = [
        [Err(Failure::Device(700)); ROWS],
        [Err(Failure::Device(700)); ROWS],
        [Err(Failure::Abandoned); ROWS],
    ];
    assert_eq!(server.outcomes(), expected.as_flattened());
}

#[test]
fn shutdown_answers_a_half_filled_batch() {
    let server = Server::start();
    server.ask(5);
    assert!(server.sim.shutdown(TIMEOUT).is_clean());
    assert_eq!(server.outcomes(), [Ok(()); 5]);
}
