//! The ways to ask a mailbox or a pool for a slot.

/// Whether finding no slot counts as a refusal, and whether claims stand in the way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attempt {
    Final,
    /// The caller will try again.
    Tentative,
    /// The same, from a waiter that has a claim. Success ends the claim.
    #[cfg(feature = "host")]
    Claimed,
}

impl Attempt {
    #[inline(always)]
    pub(crate) fn has_claim(self) -> bool {
        self != Self::Final && self != Self::Tentative
    }
}
