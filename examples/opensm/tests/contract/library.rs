//! A safe face on the C functions: this crate's, or those of the library in `CL_DISPATCHER_LIBRARY`.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::LazyLock;

use postlude_opensm::exports::{self, Function, Pointer, Registered, Storage};

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        static C: LazyLock<Functions> = LazyLock::new(|| match other_library() {
            None => Functions { $($name: exports::$name,)* },
            // SAFETY: the library has the header's functions, and is never unloaded.
            Some(path) => unsafe {
                let library = Box::leak(Box::new(libloading::Library::new(path).unwrap()));
                Functions { $($name: *library.get(stringify!($name)).unwrap(),)* }
            },
        });
    };
}

functions! {
    cl_disp_construct: fn(*mut Storage);
    cl_disp_init: fn(*mut Storage, u32, *const c_char) -> c_int;
    cl_disp_shutdown: fn(*mut Storage);
    cl_disp_destroy: fn(*mut Storage);
    cl_disp_register: fn(*mut Storage, u32, Option<Function>, Pointer) -> *mut Registered;
    cl_disp_unregister: fn(*const Registered);
    cl_disp_post: fn(*const Registered, u32, Pointer, Option<Function>, Pointer) -> c_int;
    cl_disp_get_queue_status: fn(*const Registered, *mut u32, *mut u64);
}

pub fn other_library() -> Option<std::ffi::OsString> {
    std::env::var_os("CL_DISPATCHER_LIBRARY")
}

type Closure = Box<dyn Fn(usize) + Send + Sync>;

/// A closure for C to call with a message's number. It is never freed.
#[derive(Clone, Copy)]
pub struct Callback(Option<Function>, Pointer);

impl Callback {
    pub const NONE: Self = Self(None, Pointer(ptr::null_mut()));

    pub fn new(closure: impl Fn(usize) + Send + Sync + 'static) -> Self {
        unsafe extern "C" fn call(closure: Pointer, number: Pointer) {
            // SAFETY: `new` leaked it.
            unsafe { (*closure.0.cast::<Closure>())(number.0.addr()) }
        }
        Self(Some(call), Pointer(Box::into_raw(Box::<Closure>::new(Box::new(closure))).cast()))
    }
}

/// It has room for a `cl_dispatcher_t`, which takes about 500 bytes.
pub struct Dispatcher(*mut [u64; 512]);

impl Dispatcher {
    pub fn new(workers: u32) -> Self {
        let storage = Box::into_raw(Box::new([u64::MAX; 512]));
        // SAFETY: it is large enough, and stays where it is.
        unsafe {
            (C.cl_disp_construct)(storage.cast());
            assert_eq!((C.cl_disp_init)(storage.cast(), workers, c"test".as_ptr()), 0);
        }
        Self(storage)
    }

    pub fn try_register(&self, id: u32, Callback(function, context): Callback) -> Option<Client> {
        // SAFETY: the dispatcher is running, and the callback lasts for ever.
        let handle = unsafe { (C.cl_disp_register)(self.0.cast(), id, function, context) };
        (!handle.is_null()).then_some(Client(Pointer(handle.cast())))
    }

    pub fn register(&self, id: u32, receive: impl Fn(usize) + Send + Sync + 'static) -> Client {
        self.try_register(id, Callback::new(receive)).unwrap()
    }

    pub fn sender(&self) -> Client {
        self.try_register(u32::MAX, Callback::NONE).unwrap()
    }

    /// A test that fails does not get here, and so does not wait for its callbacks.
    pub fn shut_down(self) {
        // SAFETY: `new` made it, and this is its last use.
        unsafe {
            (C.cl_disp_shutdown)(self.0.cast());
            (C.cl_disp_destroy)(self.0.cast());
            drop(Box::from_raw(self.0));
        }
    }
}

/// The tests use none once it is unregistered, or its dispatcher has shut down.
#[derive(Clone, Copy)]
pub struct Client(Pointer);

impl Client {
    pub fn try_post(self, id: u32, number: usize, Callback(done, context): Callback) -> c_int {
        let data = Pointer(ptr::without_provenance_mut(number));
        // SAFETY: it is registered, and the callback lasts for ever.
        unsafe { (C.cl_disp_post)(self.0.0.cast(), id, data, done, context) }
    }

    pub fn post(self, id: u32, number: usize) {
        assert_eq!(self.try_post(id, number, Callback::NONE), 0);
    }

    pub fn post_then(self, id: u32, number: usize, done: impl Fn(usize) + Send + Sync + 'static) {
        assert_eq!(self.try_post(id, number, Callback::new(done)), 0);
    }

    pub fn unregister(self) {
        // SAFETY: it is registered.
        unsafe { (C.cl_disp_unregister)(self.0.0.cast()) }
    }

    /// How many wait, and the last one's wait in milliseconds.
    pub fn status(self) -> (u32, u64) {
        let mut status = (u32::MAX, u64::MAX);
        // SAFETY: it is registered, and each pointer is null or to a number.
        unsafe {
            (C.cl_disp_get_queue_status)(self.0.0.cast(), &raw mut status.0, ptr::null_mut());
            (C.cl_disp_get_queue_status)(self.0.0.cast(), ptr::null_mut(), &raw mut status.1);
        }
        status
    }
}
