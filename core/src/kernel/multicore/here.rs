//! Which worker the calling thread is, so that what its handlers post stays on its CPU.

use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::ptr;

use super::shard::Shard;
use crate::kernel::scheduler::Scheduler;
use crate::storage::counted::Ref;
use crate::sync::per_thread::{self, Pointers};

/// Makes the calling thread the worker of a shard, while `work` runs.
pub(super) fn work_at<R>(scheduler: &Scheduler, shard: &Shard, work: impl FnOnce() -> R) -> R {
    struct Restore(Pointers);

    impl Drop for Restore {
        fn drop(&mut self) {
            per_thread::replace(self.0);
        }
    }

    let pointers = (ptr::from_ref(scheduler).cast(), ptr::from_ref(shard).cast());
    let _restore = Restore(per_thread::replace(pointers));
    work()
}

impl Scheduler {
    /// The caller's shard, if it is one of this dispatcher's workers.
    #[inline(always)]
    pub(super) fn shard_of_caller(&self) -> Option<&Shard> {
        let (scheduler, shard) = per_thread::get();
        // SAFETY: `work_at` set the two together, and the shard lives as long as its scheduler.
        ptr::eq(scheduler.cast(), self).then(|| unsafe { &*shard.cast() })
    }
}

/// Keeps a scheduler alive until the end of the kernel's current call.
pub(crate) struct Kept {
    scheduler: ManuallyDrop<Ref<Scheduler>>,
    is_counted: bool,
    stays_on_thread: PhantomData<*const ()>,
}

/// A worker keeps its scheduler alive itself, and so need not write the count that all share.
pub(in crate::kernel) fn keep(scheduler: &Ref<Scheduler>) -> Kept {
    let is_counted = scheduler.shard_of_caller().is_none();
    let scheduler = match is_counted {
        true => scheduler.clone(),
        // SAFETY: this reference is never released. The caller is inside `work_at`, whose borrow of
        // the scheduler outlasts the call that the result is for.
        false => unsafe { Ref::from_raw(scheduler.borrow().as_raw()) },
    };
    Kept { scheduler: ManuallyDrop::new(scheduler), is_counted, stays_on_thread: PhantomData }
}

impl Deref for Kept {
    type Target = Scheduler;

    fn deref(&self) -> &Scheduler {
        &self.scheduler
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if self.is_counted {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.scheduler) }
        }
    }
}
