use std::io::ErrorKind;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use embedded_hal::digital::OutputPin;
use embedded_hal_mock::eh1::MockError;
use embedded_hal_mock::eh1::delay::{CheckedDelay, Transaction as Wait};
use embedded_hal_mock::eh1::digital::State::{High, Low};
use embedded_hal_mock::eh1::digital::{Mock as Pin, Transaction};
use postlude_bare_metal::{Debounced, Delay, Idle, PinEvent, Probe};
use postlude_core::{
    Dispatcher, Instant, LifeEvent, Mailbox, Pool, Priority, Registration, Removal, Status, Tick,
    with_life,
};

use crate::keep;

const PERIOD: Duration = Duration::from_millis(5);

fn failing(transaction: Transaction) -> Transaction {
    transaction.with_error(MockError::Io(ErrorKind::NotConnected))
}

/// A dispatcher, and the nanoseconds of its clock.
fn timed() -> (&'static Dispatcher<2>, &'static AtomicU64) {
    let (dispatcher, nanos) = (keep(Dispatcher::new()), keep(AtomicU64::new(0)));
    dispatcher.attach(keep(|| Instant::from_nanos(nanos.load(Relaxed)))).unwrap();
    (dispatcher, nanos)
}

/// A pin that needs three like samples, and a handler that records its events.
struct Button {
    dispatcher: &'static Dispatcher<2>,
    nanos: &'static AtomicU64,
    pin: Pin,
    receiver: Registration<PinEvent>,
    events: &'static Mutex<Vec<PinEvent>>,
}

impl Button {
    fn new() -> Self {
        let ((dispatcher, nanos), pin) = (timed(), Pin::new(&[]));
        let events = keep(Mutex::new(Vec::new()));
        let record = |event| events.lock().unwrap().push(event);
        let receiver =
            dispatcher.register_with(keep(Mailbox::<_, 1>::new()), Priority::High, record);
        let receiver = receiver.unwrap();
        let debounced = Debounced::new(pin.clone(), 3, &receiver, 9, |event| event).unwrap();
        let debounced = keep(Pool::<_, 1>::new()).take(debounced).unwrap();
        let sampling = keep(Mailbox::<Tick, 1>::new());
        let sampling = dispatcher.register_with(sampling, Priority::Low, debounced).unwrap();
        sampling.every(PERIOD, 0, |tick| tick).unwrap();
        Self { dispatcher, nanos, pin, receiver, events }
    }

    /// One tick for each character: `1`, `0`, `!` for a failure, or `.` for no reading. Returns
    /// each event as its level, and whether it rose, fell and had a fault.
    fn play(&mut self, levels: &str) -> Vec<(Option<bool>, bool, bool, bool)> {
        let reading = |level| match level {
            '1' => Some(Transaction::get(High)),
            '0' => Some(Transaction::get(Low)),
            '!' => Some(failing(Transaction::get(Low))),
            _ => None,
        };
        self.pin.update_expectations(&levels.chars().filter_map(reading).collect::<Vec<_>>());
        for _ in levels.chars() {
            self.nanos.fetch_add(PERIOD.as_nanos() as u64, Relaxed);
            while self.dispatcher.poll() == Status::Busy {}
        }
        let mut events = self.events.lock().unwrap();
        assert!(events.iter().all(|event| event.key == 9));
        events.drain(..).map(|event| (event.is_high, event.rose, event.fell, event.fault)).collect()
    }
}

impl Drop for Button {
    fn drop(&mut self) {
        self.pin.done();
    }
}

#[test]
fn only_a_level_that_lasts_is_reported() {
    let mut button = Button::new();
    assert_eq!(button.play("000"), [(Some(false), false, false, false)]);
    assert_eq!(button.play("101100011"), []);
    assert_eq!(button.play("1"), [(Some(true), true, false, false)]);
    assert_eq!(button.play(&"1".repeat(600)), []);
    assert_eq!(button.play("01000"), [(Some(false), false, true, false)]);
}

#[test]
fn edges_merge_while_the_receiver_is_held_and_the_last_level_wins() {
    let mut button = Button::new();
    let hold = button.receiver.hold().unwrap();
    assert_eq!(button.play("111000111000"), []);
    hold.resume();
    assert_eq!(button.play("0"), [(Some(false), true, true, false)]);
}

#[test]
fn a_failed_reading_is_reported_and_restarts_the_count() {
    let mut button = Button::new();
    assert_eq!(button.play("11!11"), [(None, false, false, true)]);
    assert_eq!(button.play("1"), [(Some(true), false, false, false)]);
}

#[test]
fn a_pin_is_left_alone_once_its_receiver_has_gone() {
    let mut button = Button::new();
    button.receiver.remove(Removal::Discard).unwrap();
    assert_eq!(button.play("111...."), []);
}

#[test]
fn a_probe_is_high_for_each_call_even_if_its_pin_fails() {
    // The handler makes two transactions of its own, to show where its call falls.
    let call = [Low, High].map(Transaction::set);
    let (rise, fall) = (Transaction::set(High), Transaction::set(Low));
    let failures = [failing(rise.clone()), failing(fall.clone())];
    let mut pin =
        Pin::new(&[&[rise][..], &call, &[fall], &failures[..1], &call, &failures[1..]].concat());
    let mut inside = pin.clone();
    let handler = move |()| inside.set_low().and_then(|()| inside.set_high()).unwrap();
    let probe = keep(Pool::<_, 1>::new()).take(Probe::new(pin.clone(), handler)).unwrap();

    let dispatcher = keep(Dispatcher::<0>::new());
    let inbox =
        dispatcher.register_with(keep(Mailbox::<_, 2>::new()), Priority::Low, probe).unwrap();
    (0..2).for_each(|_| inbox.post(()).unwrap());
    dispatcher.poll();
    pin.done();
}

#[test]
fn a_probe_passes_on_the_start_to_a_handler_that_asks_for_it() {
    let mut pin = Pin::new(&[High, Low].map(Transaction::set));
    let handler = with_life(|event| event, |event| assert_eq!(event, LifeEvent::Start));
    let probe = keep(Pool::<_, 1>::new()).take(Probe::new(pin.clone(), handler)).unwrap();
    let dispatcher = keep(Dispatcher::<0>::new());
    dispatcher.register(keep(Mailbox::<_, 1>::new()), probe).unwrap();
    dispatcher.poll();
    pin.done();
}

#[test]
fn a_delay_lasts_a_slice_or_until_the_next_timer_and_not_at_all_with_work() {
    let (dispatcher, nanos) = timed();
    let inbox =
        dispatcher.register_with(keep(Mailbox::<_, 1>::new()), Priority::Low, |()| {}).unwrap();
    let mut delay = CheckedDelay::new(&[1_000, 1_000, 500, 0].map(Wait::delay_ns));
    let mut idle = Delay::new(delay.clone(), Duration::from_micros(1));

    idle.idle(dispatcher);
    inbox.after(Duration::from_nanos(1_500), 0, drop).unwrap();
    for now in [0, 1_000, 2_000] {
        nanos.store(now, Relaxed);
        idle.idle(dispatcher);
    }
    inbox.post(()).unwrap();
    idle.idle(dispatcher);
    delay.done();
}
