//! A limit that has passed, against a runner that leaves the serving of it to another.

use postlude_core::*;

use crate::rig::*;

#[test]
fn no_call_starts_after_another_runner_has_served_shutdowns_limit() {
    model(2, || {
        let rig = Rig::new(2);
        rig.serial(1, |()| unreachable!("the limit has passed")).post(()).unwrap();
        rig.request_shutdown(AGES);
        NOW.set(Instant::ZERO + AGES);
        let other = rig.spawn(|rig| rig.step());
        rig.step();
        other.join().unwrap();
        rig.run();
        assert!(rig.is_stopped() && rig.timed_out());
    });
}
