//! The functions that the compiler calls to copy and to divide, in the least code.
//!
//! Its own take 1,000 bytes more, to be quick. Here they move a message, and check the length of the
//! sensor's answer. The program works the same without this file.

// SAFETY: each name is the Arm run-time ABI's, for a function that copies r2 bytes from r1 to r0,
// where they do not overlap. This does that, and changes no register that it must keep.
core::arch::global_asm!(
    ".section .text.copy, \"ax\"",
    ".global __aeabi_memcpy, __aeabi_memcpy4, __aeabi_memcpy8",
    "2:  ldrb r3, [r1, r2]",
    "    strb r3, [r0, r2]",
    ".thumb_func",
    "__aeabi_memcpy:",
    "    subs r2, #1",
    "    bhs 2b",
    "    bx lr",
    // These two are for blocks that start on a word, and most are a whole number of them.
    "3:  ldr r3, [r1, r2]",
    "    str r3, [r0, r2]",
    ".thumb_func",
    "__aeabi_memcpy4:",
    ".thumb_func",
    "__aeabi_memcpy8:",
    "    lsls r3, r2, #30",
    "    bne __aeabi_memcpy",
    "    subs r2, #4",
    "    bhs 3b",
    "    bx lr",
);

// SAFETY: the ABI's function of this name divides r0 by r1, and leaves the quotient in r0 and the
// remainder in r1. This does that a bit at a time, for any divisor but 0, which Rust checks for.
core::arch::global_asm!(
    ".section .text.divide, \"ax\"",
    ".global __aeabi_uidivmod, __aeabi_uidiv",
    ".thumb_func",
    "__aeabi_uidivmod:",
    ".thumb_func",
    "__aeabi_uidiv:",
    "    movs r2, r1",
    "    movs r1, #0",
    "    movs r3, #32",
    "2:  lsls r0, #1",
    "    adcs r1, r1",
    "    cmp r1, r2",
    "    blo 3f",
    "    subs r1, r2",
    "    adds r0, #1",
    "3:  subs r3, #1",
    "    bne 2b",
    "    bx lr",
);
