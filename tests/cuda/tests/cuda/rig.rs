use std::cell::Cell;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cuda_double::Double;
use postlude::Owned;
use postlude::cuda::{CudaStream, Device, Kernel};
use postlude::stream::{Allocate, Buffer, Packets, Stream};
use postlude_cuda_tests::{Kernels, NO_INPUTS};
use postlude_stream_conformance::{DEPTH, Ending, Gate, Rig};

const GATES: usize = 16;

/// The driver, for one test at a time.
pub enum Driver {
    Double(Double),
    Real(#[expect(dead_code, reason = "it is only held")] MutexGuard<'static, ()>),
}

impl Driver {
    pub fn start() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        if std::env::var_os("POSTLUDE_TEST_GPU").is_none() {
            return Self::Double(Double::start(1));
        }
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        assert_ne!(Device::open(0).unwrap().name().unwrap(), cuda_double::DEVICE_NAME);
        Self::Real(turn)
    }
}

pub struct CudaRig {
    pub kernels: Kernels,
    /// A pinned byte for each gate, which a kernel watches.
    gates: Owned<Buffer>,
    gates_used: Cell<usize>,
    pinned: Packets,
    scratch: Packets,
    pub device: Device,
    driver: Driver,
}

impl CudaRig {
    pub fn on(driver: Driver) -> Self {
        let device = Device::open(0).unwrap();
        let stream = device.stream(1).unwrap();
        let pinned = stream.host_packets(GATES + 1, GATES).unwrap();
        Self {
            kernels: Kernels::load(&device).unwrap(),
            gates: pinned.take().unwrap(),
            gates_used: Cell::new(0),
            scratch: stream.device_packets(2 * GATES, 8).unwrap(),
            pinned,
            device,
            driver,
        }
    }

    pub fn double(&self) -> &Double {
        match &self.driver {
            Driver::Double(double) => double,
            Driver::Real(_) => panic!("this test needs the double"),
        }
    }
}

impl Rig for CudaRig {
    type Stream = CudaStream;

    fn start() -> Self {
        Self::on(Driver::start())
    }

    fn stream(&self) -> CudaStream {
        self.device.stream(DEPTH).unwrap()
    }

    fn adder(&self) -> Option<Kernel> {
        Some(self.kernels.add_bytes.clone())
    }

    fn stall(&self, stream: &CudaStream, ending: Ending) -> Gate {
        let index = self.gates_used.replace(self.gates_used.get() + 1);
        assert!(index < GATES);
        let gate = self.gates.span().as_ptr().wrapping_add(index);
        let mut address = self.pinned.take().unwrap();
        address.write(&(gate.addr() as u64).to_le_bytes()).unwrap();

        let scratch = || self.scratch.take().unwrap();
        let mut address = stream.copy(&address.share(), scratch()).unwrap();
        let output = stream.launch(&self.kernels.wait_at_gate, [&mut address], scratch()).unwrap();
        if ending == Ending::Fault {
            drop(stream.launch(&self.kernels.store_to_null, NO_INPUTS, output).unwrap());
        }
        // SAFETY: the byte is pinned memory of the rig's, which outlives its tests' gates.
        Gate::new(move || unsafe { AtomicU8::from_ptr(gate) }.store(1, Ordering::Release))
    }
}
