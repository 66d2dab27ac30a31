use std::cell::Cell;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cuda_double::Double;
use cudarc::driver::{self, CudaFunction, DriverError, LaunchConfig, PushKernelArg};
use postlude::Owned;
use postlude::cuda::{CudaStream, Device, EnqueueError, Kernel};
use postlude::stream::{Allocate, Buffer, InFlight, Input, Packets, Span, Stream, StreamError};
use postlude_cuda_tests::{Kernels, NO_INPUTS, PTX};
use postlude_stream_conformance::{DEPTH, Ending, Gate, Rig};

use crate::bench::Bench;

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
    sum_and_difference: CudaFunction,
    /// A pinned byte for each gate, which a kernel watches.
    gates: Owned<Buffer>,
    gates_used: Cell<usize>,
    pinned: Packets,
    scratch: Packets,
    pub device: Device,
    driver: Driver,
}

impl CudaRig {
    pub fn start() -> Self {
        Self::on(Driver::start())
    }

    pub fn on(driver: Driver) -> Self {
        let device = Device::open(0).unwrap();
        let stream = device.stream(1).unwrap();
        let pinned = stream.host_packets(GATES + 1, GATES).unwrap();
        let module = device.context().load_module(PTX.into()).unwrap();
        Self {
            sum_and_difference: module.load_function("sum_and_difference").unwrap(),
            kernels: Kernels::load(&device).unwrap(),
            gates: pinned.take().unwrap(),
            gates_used: Cell::new(0),
            scratch: stream.device_packets(2 * GATES, 8).unwrap(),
            pinned,
            device,
            driver,
        }
    }

    /// Launches `sum_and_difference` by plain cudarc.
    pub fn launch_own(
        &self,
        stream: &driver::CudaStream,
        [a, b]: [Span; 2],
        [sum, difference]: [Span; 2],
    ) -> Result<(), DriverError> {
        let len = [a, b, sum, difference].iter().map(|span| span.len as u32).min().unwrap();
        let mut launch = stream.launch_builder(&self.sum_and_difference);
        launch.arg(&a.address).arg(&b.address).arg(&sum.address).arg(&difference.address).arg(&len);
        // SAFETY: these are its parameters, and it stays within the shortest span.
        unsafe { launch.launch(LaunchConfig::for_num_elems(len.max(1))) }.map(drop)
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

    fn stream(&self) -> CudaStream {
        self.device.stream(DEPTH).unwrap()
    }

    fn adder(&self) -> Option<Kernel> {
        Some(self.kernels.add_bytes.clone())
    }

    fn sum_and_difference(
        &self,
        stream: &CudaStream,
        inputs: [Input<'_, CudaStream>; 2],
        outputs: [(InFlight<CudaStream>, usize); 2],
    ) -> Option<Result<[InFlight<CudaStream>; 2], StreamError>> {
        let queued = stream
            .enqueue(inputs, outputs, |own, inputs, outputs| self.launch_own(own, inputs, outputs));
        Some(queued.map_err(|refused| match refused.reason {
            EnqueueError::Stream(reason) => reason,
            EnqueueError::Closure(error) => panic!("{error}"),
        }))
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

pub fn on_double(double: Double) -> Bench<CudaRig> {
    Bench::on(CudaRig::on(Driver::Double(double)))
}

/// The calling thread's context, as an address.
pub fn current_context() -> Option<usize> {
    driver::result::ctx::get_current().unwrap().map(|context| context.addr())
}

pub fn context_of(device: &Device) -> Option<usize> {
    Some(device.context().cu_ctx().addr())
}
