//! Asking for a cache line ahead of time.

/// Starts taking the line at `address` from other CPUs, so that a later write need not wait for it.
/// It does nothing but in the multicore build on x86-64, where it has been measured.
#[inline(always)]
pub(crate) fn prepare_to_write<T>(#[allow(unused_variables)] address: *const T) {
    #[cfg(all(feature = "host", target_arch = "x86_64", not(miri)))]
    // SAFETY: it is a hint, which never faults and changes no value. The intrinsic would fetch the
    // line only for reading, as the default target does not promise this instruction. The CPUs that
    // do not have it ignore it.
    unsafe {
        core::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags, readonly));
    }
}
