//! Where things live without an allocator: inline, in intrusive lists, and behind one pointer
//! that serves statics and heap blocks alike.

pub(crate) mod counted;
#[cfg(feature = "host")]
pub(crate) mod heap;
pub(crate) mod inline;
pub(crate) mod list;
pub(crate) mod task;
