//! Misuse by those who wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Wake, Waker};
use std::{mem, task};

use postlude_core::PoolHandle;

use crate::system::pool;

#[test]
fn a_waker_may_use_the_pool_that_wakes_it() {
    struct Thief(PoolHandle<u8>, AtomicBool);

    impl Wake for Thief {
        fn wake(self: Arc<Self>) {
            self.0.take(2).unwrap();
            self.1.store(true, Relaxed);
        }
    }

    let pool = pool::<_, 1>();
    let thief = Arc::new(Thief(pool.clone(), AtomicBool::new(false)));
    let (taken, waker) = (pool.take(1).unwrap(), Waker::from(thief.clone()));
    let mut room = Box::pin(pool.room());
    assert!(room.as_mut().poll(&mut task::Context::from_waker(&waker)).is_pending());
    drop(taken);
    assert!(thief.1.load(Relaxed));
    #[cfg(feature = "figures")]
    assert_eq!(pool.figures().released, 2);
}

#[test]
fn a_forgotten_waiter_leaves_its_pool_usable() {
    let pool = pool::<_, 1>();
    let (taken, handle) = (pool.take(1).unwrap(), pool.clone());
    let mut room = Box::pin(handle.room());
    assert!(room.as_mut().poll(&mut task::Context::from_waker(Waker::noop())).is_pending());
    mem::forget(room);
    drop((handle, taken));
    assert_eq!(*pool.take(2).unwrap(), 2);
}
