//! The driver's entry points, under their names in `cuda.h`.
//!
//! Handles are taken as integers and results as references, which the C ABI passes as it passes
//! pointers. Callers owe what they owe the real driver.
#![allow(non_snake_case)]

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use crate::code;
use crate::machine::{Answer, Handle, IN_HOST_FUNCTION, Machine, Point};

/// Defines entry points whose bodies run on the locked machine and may use `?`.
macro_rules! entry_points {
    ($(fn $name:ident($machine:tt $(, $argument:ident: $type:ty)*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            let answer = super::call(stringify!($name), |$machine| $body);
            answer.err().unwrap_or(0)
        }
    )*};
}

mod context;
mod launch;
mod memory;
mod stream;

/// Where an entry point leaves a result.
type Out<'a, T> = &'a mut std::mem::MaybeUninit<T>;

static MACHINE: LazyLock<Mutex<Machine>> = LazyLock::new(|| Mutex::new(Machine::new()));

#[unsafe(no_mangle)]
extern "C" fn cuda_double() -> &'static Mutex<Machine> {
    &MACHINE
}

fn machine() -> MutexGuard<'static, Machine> {
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn call<T>(name: &'static str, body: impl FnOnce(&mut Machine) -> Answer<T>) -> Answer<T> {
    if IN_HOST_FUNCTION.get() {
        return Err(code::NOT_PERMITTED);
    }
    let mut machine = machine();
    machine.enter(name)?;
    while machine.held == Some(name) {
        drop(machine);
        std::thread::yield_now();
        machine = self::machine();
    }
    let answer = body(&mut machine);
    // The call that overfills a stream returns only when the device has made room.
    if let Some((device, room)) = machine.overfilled.take() {
        drop(machine);
        let _ = wait_for(device, &[room]);
    }
    answer
}

fn give<T>(out: Out<T>, value: T) -> Answer {
    out.write(value);
    Ok(())
}

/// Blocks until every point has passed, unlocking in between so that other threads get on.
fn wait_for(device: usize, points: &[Point]) -> Answer {
    for &point in points {
        loop {
            let answer = machine().query(device, Some(point));
            match answer {
                Err(code::NOT_READY) => std::thread::yield_now(),
                answer => break answer?,
            }
        }
    }
    Ok(())
}

/// A blocking entry point: `find` says what to wait for.
fn synchronize(
    name: &'static str,
    find: impl FnOnce(&mut Machine) -> Answer<(usize, Vec<Point>)>,
) -> u32 {
    let answer = call(name, find).and_then(|(device, points)| wait_for(device, &points));
    answer.err().unwrap_or(0)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> u32 {
    synchronize("cuCtxSynchronize", |machine| {
        let device = machine.current()?;
        let streams = machine.streams.iter().filter(|(_, s)| s.device == device);
        Ok((device, streams.map(|(&s, _)| machine.end_of(s)).collect()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> u32 {
    synchronize("cuStreamSynchronize", |machine| {
        let stream = machine.stream(stream)?;
        Ok((machine.current()?, vec![machine.end_of(stream)]))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> u32 {
    synchronize("cuEventSynchronize", |machine| {
        let (device, recorded) = machine.event(event)?;
        Ok((device, recorded.into_iter().collect()))
    })
}
