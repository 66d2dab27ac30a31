//! The suite on the streams that need no device, and what is particular to each.

mod sim;
mod threads;

use postlude::stream::HostKernel;

fn adder() -> HostKernel {
    HostKernel::new(
        |lens| matches!(lens, [a, b] if a == b).then(|| lens[0]),
        |inputs, output| {
            for (sum, (a, b)) in output.iter_mut().zip(inputs[0].iter().zip(inputs[1])) {
                *sum = a.wrapping_add(*b);
            }
        },
    )
}
