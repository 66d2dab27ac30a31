/// A 32-bit device register.
#[derive(Clone, Copy)]
pub struct Register(usize);

impl Register {
    /// Names the register at `address`.
    ///
    /// # Safety
    ///
    /// It, and those reached through [`Register::at`], must be registers of a device that does not
    /// write to memory.
    pub const unsafe fn new(address: usize) -> Self {
        Self(address)
    }

    /// The register `offset` bytes further on.
    pub(crate) const fn at(self, offset: usize) -> Self {
        Self(self.0 + offset)
    }

    /// Reads it.
    pub fn read(self) -> u32 {
        // SAFETY: `new` was promised a device register.
        unsafe { (self.0 as *const u32).read_volatile() }
    }

    /// Writes it.
    pub fn write(self, value: u32) {
        // SAFETY: `new` was promised a device register, and one that cannot touch Rust's memory.
        unsafe { (self.0 as *mut u32).write_volatile(value) }
    }
}
