//! A packet's bytes as values of a type.

use postlude::Sim;
use postlude::stream::{Allocate, Buffer, StreamError, bytemuck};

const NOT_U32S: StreamError = StreamError::Misaligned { size: 4, align: 4 };

#[test]
fn a_view_needs_whole_values_at_an_aligned_address_on_the_host() {
    let memory = bytemuck::cast_slice_mut::<u32, u8>(Box::leak(Box::new([0; 4])));
    let (aligned, rest) = memory.split_at_mut(9);
    let [mut aligned, mut odd] = [aligned, rest].map(Buffer::from_static);
    aligned.write(&[1; 8]).and(odd.write(&[1; 4])).unwrap();
    aligned.view_mut::<u32>().unwrap()[1] = 0;
    assert_eq!(aligned.view::<[u16; 2]>().unwrap(), [[257; 2], [0; 2]]);
    assert_eq!(
        (odd.view::<u32>().err(), odd.view_mut::<u32>().err()),
        (Some(NOT_U32S), Some(NOT_U32S))
    );
    aligned.set_len(9).unwrap();
    assert_eq!(aligned.view::<u32>(), Err(NOT_U32S));

    let sim = Sim::new();
    let mut far = sim.stream(1).unwrap().device_packets(1, 4).unwrap().take().unwrap();
    let unreachable = Some(StreamError::Unreachable(far.location()));
    assert_eq!((far.view::<u8>().err(), far.view_mut::<u8>().err()), (unreachable, unreachable));
}

#[test]
fn a_part_of_a_span_is_checked_for_its_bounds_and_its_alignment() {
    let sim = Sim::new();
    let mut packet = sim.stream(1).unwrap().device_packets(1, 16).unwrap().take().unwrap();
    packet.set_len(12).unwrap();
    let span = packet.span();
    let count = |start, end| span.slice(start..end)?.count::<u32>();
    assert_eq!([count(0, 12), count(4, 8), count(12, 12)], [Ok(3), Ok(1), Ok(0)]);
    assert_eq!([count(1, 5), count(0, 6)], [Err(NOT_U32S); 2]);
    assert_eq!(count(8, 16), Err(StreamError::OutOfRange { start: 8, end: 16, len: 12 }));
    assert!(span.slice(..=usize::MAX).is_err() && span.count::<()>().is_err());
    assert_eq!(span.slice(4..).unwrap().address, span.address + 4);
}
