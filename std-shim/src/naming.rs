//! Giving names at run time to handlers, pools and streams.

use std::sync::Arc;

use postlude_core::stream::{Packets, Stream};
use postlude_core::{PoolFigures, PoolHandle, Registration};

use crate::Runtime;
use crate::directory::{Listing, Load};

/// A [`PoolHandle`], or a stream's [`Packets`]. It is sealed.
pub trait AnyPool: sealed::Sealed {}

impl<T: Send + 'static> AnyPool for PoolHandle<T> {}
impl AnyPool for Packets {}

mod sealed {
    use super::*;

    pub trait Sealed: Clone + Send + Sync + 'static {
        fn load(&self) -> PoolFigures;
    }

    impl<T: Send + 'static> Sealed for PoolHandle<T> {
        fn load(&self) -> PoolFigures {
            self.figures()
        }
    }

    impl Sealed for Packets {
        fn load(&self) -> PoolFigures {
            self.figures()
        }
    }
}

impl<K> Runtime<K> {
    /// Gives one of its handlers a name that is made at run time, in snapshots and metrics. That is
    /// freed when the handler goes. A second mailbox is named apart, by its own registration.
    ///
    /// What holds a `&'static str`, such as a trace event or a report, keeps the name that the
    /// handler was registered under. [`handler_name`](Self::handler_name) gives this one.
    ///
    /// It does nothing for a handler that has gone, or is another runtime's.
    ///
    /// ```
    /// # use postlude_core::{backend::*, *};
    /// # let runtime: postlude_std::Runtime = postlude_std::Runtime::new(|| Instant::ZERO, Settings::default())?;
    /// let client = runtime.register_with(8, "client", |_: u8| {})?;
    /// runtime.name_handler(&client, format!("client {}", 7));
    /// assert!(runtime.snapshot().to_string().contains("client 7"));
    /// # runtime.request_shutdown(Default::default());
    /// # while runtime.runner().poll() != Status::Stopped {}
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name_handler<M>(&self, handler: &Registration<M>, name: impl Into<Arc<str>>) {
        self.directory.name_handler(|| self.handler(handler), name.into());
    }

    /// The name that was [given](Self::name_handler) to the handler at the mailbox of this
    /// [id](postlude_core::Address::id).
    pub fn handler_name(&self, mailbox: usize) -> Option<Arc<str>> {
        self.directory.name_at(mailbox)
    }

    /// Lists `pool` in this runtime's snapshots and metrics, for as long as the result is kept.
    ///
    /// ```
    /// # use postlude_std as postlude;
    /// # use postlude_core::{backend::*, *};
    /// # let runtime: postlude_std::Runtime = postlude_std::Runtime::new(|| Instant::ZERO, Settings::default())?;
    /// let frames = postlude::pool(8)?;
    /// let _listing = runtime.name_pool(&frames, "frames");
    /// let _frame = frames.take([0u8; 1500])?;
    /// let (name, figures) = &runtime.snapshot().pools[0];
    /// assert_eq!((&**name, figures.depth), ("frames", 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn name_pool(&self, pool: &impl AnyPool, name: impl Into<Arc<str>>) -> Listing {
        let pool = pool.clone();
        self.directory.list(name.into(), move || Load::Pool(pool.load()))
    }

    /// The same for a stream that belongs to no runtime, as a GPU's does. Those of a thread pool or a
    /// simulator are listed there already, under their handlers' names.
    pub fn name_stream(&self, stream: &impl Stream, name: impl Into<Arc<str>>) -> Listing {
        let stream = stream.clone();
        self.directory.list(name.into(), move || Load::Stream(stream.figures()))
    }
}
