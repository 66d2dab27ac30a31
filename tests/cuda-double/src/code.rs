//! The driver's result codes, as `cuda.h` numbers them.
#![allow(missing_docs, reason = "each is `CUDA_ERROR_` and its name in the header")]

pub const INVALID_VALUE: u32 = 1;
pub const OUT_OF_MEMORY: u32 = 2;
pub const NOT_INITIALIZED: u32 = 3;
pub const NO_DEVICE: u32 = 100;
pub const INVALID_DEVICE: u32 = 101;
pub const INVALID_CONTEXT: u32 = 201;
pub const PEER_ACCESS_UNSUPPORTED: u32 = 217;
pub const INVALID_PTX: u32 = 218;
pub const INVALID_HANDLE: u32 = 400;
pub const ILLEGAL_STATE: u32 = 401;
pub const NOT_FOUND: u32 = 500;
pub const NOT_READY: u32 = 600;
pub const ILLEGAL_ADDRESS: u32 = 700;
pub const PEER_ACCESS_ALREADY_ENABLED: u32 = 704;
pub const LAUNCH_FAILED: u32 = 719;
pub const NOT_PERMITTED: u32 = 800;
pub const MPS_CLIENT_TERMINATED: u32 = 810;
pub const STREAM_CAPTURE_UNSUPPORTED: u32 = 900;
pub const STREAM_CAPTURE_INVALIDATED: u32 = 901;
pub const EXTERNAL_DEVICE: u32 = 911;
pub const UNKNOWN: u32 = 999;

/// The codes after which `cuda.h` says that a context cannot be used. `.ci/ptx` compares the two.
pub const STICKY: [u32; 13] = [226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911];

/// Whether `code` from the entry point of this name ruins its context for good.
pub(crate) fn is_sticky(code: u32, name: &str) -> bool {
    // `cuda.h` lists these as calls that another device may merely refuse.
    let may_be_refused = ["cuMemAlloc", "cuMemHostAlloc", "cuStreamCreate"];
    let is_refusal =
        code == EXTERNAL_DEVICE && may_be_refused.iter().any(|it| name.starts_with(it));
    STICKY.contains(&code) && !is_refusal
}
