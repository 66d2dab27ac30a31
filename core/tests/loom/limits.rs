//! A limit that has passed, against a runner that leaves the serving of it to another.

use postlude_core::*;

use crate::rig::*;

#[test]
fn no_call_starts_after_another_runner_has_served_shutdowns_limit() {
    model(2, || {
        let rig = Rig::new(2);
        let inbox = rig.serial(2, |is_late: bool| assert!(!is_late));
        [false, true].into_iter().for_each(|is_late| inbox.post(is_late).unwrap());
        rig.request_shutdown(AGES);
        // The request sends every runner to the deadlines' lock, until one has been there.
        assert!(rig.step());
        NOW.set(Instant::ZERO + AGES);
        let other = rig.spawn(|rig| rig.step());
        rig.step();
        other.join().unwrap();
        rig.run();
        assert!(rig.is_stopped() && rig.timed_out());
    });
}
