//! The few instructions that matter when following a trace.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Instruction {
    /// Masks interrupts. On Arm, a `Restore` matches each.
    Mask,
    /// Puts back the mask that was there before the matching `Mask`.
    Restore,
    /// Unmasks interrupts, whatever came before.
    Unmask,
    Sleep,
    /// Sleeps on a real CPU, but not under QEMU.
    WaitForEvent,
    /// Calls a function, which returns this many bytes further on.
    Call(u32),
    /// Leaves a RISC-V trap handler. On Arm, only QEMU's log tells.
    TrapReturn,
    Other,
}

impl Instruction {
    pub fn from_thumb([first, second]: [u16; 2]) -> Self {
        match first {
            0xB672 => Self::Mask,                                          // cpsid i
            0xB662 => Self::Unmask,                                        // cpsie i
            0xBF20 => Self::WaitForEvent,                                  // wfe
            0xBF30 => Self::Sleep,                                         // wfi
            0xF380..=0xF38F if second == 0x8810 => Self::Restore,          // msr primask
            0xF000..=0xF7FF if second & 0xD000 == 0xD000 => Self::Call(4), // bl
            0x4780..=0x47FF => Self::Call(2),                              // blx
            _ => Self::Other,
        }
    }

    pub fn from_riscv([low, high]: [u16; 2]) -> Self {
        if low & 0b11 != 0b11 {
            let jal = low & 0xE003 == 0x2001;
            let jalr = low & 0xF07F == 0x9002 && low != 0x9002;
            return if jal || jalr { Self::Call(2) } else { Self::Other };
        }
        let word = u32::from(high) << 16 | u32::from(low);
        let [opcode, destination] = [word & 0x7F, word >> 7 & 0x1F];
        // The `riscv` crate sets and clears bits of `mstatus` only to switch interrupts, or, on the
        // way out of a nested handler, when they are off and no measured code runs.
        let on_mstatus = opcode == 0x73 && word >> 20 == 0x300 && word >> 15 & 0x1F != 0;
        match word {
            0x1050_0073 => Self::Sleep,
            0x3020_0073 => Self::TrapReturn,
            _ if on_mstatus && word >> 12 & 0b11 == 0b11 => Self::Mask,
            _ if on_mstatus && word >> 12 & 0b11 == 0b10 => Self::Unmask,
            _ if matches!(opcode, 0x67 | 0x6F) && destination != 0 => Self::Call(4),
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Instruction::{self, *};

    #[test]
    fn thumb_calls_are_told_from_branches() {
        assert_eq!(Instruction::from_thumb([0xF000, 0xF812]), Call(4)); // bl
        assert_eq!(Instruction::from_thumb([0xF000, 0xB812]), Other); // b.w
        assert_eq!(Instruction::from_thumb([0x4798, 0]), Call(2)); // blx r3
        assert_eq!(Instruction::from_thumb([0x4770, 0]), Other); // bx lr
    }

    #[test]
    fn reading_mstatus_does_not_change_the_mask() {
        assert_eq!(Instruction::from_riscv([0x2573, 0x3000]), Other); // csrr a0, mstatus
        assert_eq!(Instruction::from_riscv([0x7073, 0x3004]), Mask); // csrci mstatus, 8
        assert_eq!(Instruction::from_riscv([0x6073, 0x3004]), Unmask); // csrsi mstatus, 8
    }
}
