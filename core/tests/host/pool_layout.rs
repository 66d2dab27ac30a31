//! Where a host puts a pool's slots.

use std::rc::Rc;

use postlude_core::*;

use crate::system::{keep, pool};

/// The distance between a pool's two slots. Each keeps its own value, before and after a release.
fn stride<const N: usize>(pool: PoolHandle<[u8; N]>) -> usize {
    let take = |byte| pool.vacancy().unwrap().reuse(|| [byte; N]);
    drop([take(1), take(2)]);
    let (first, second) = (take(0), take(0));
    assert!(first.iter().zip(*second).all(|(first, second)| first + second == 3));
    first.as_ptr().addr().abs_diff(second.as_ptr().addr())
}

#[test]
fn large_slots_on_the_heap_fill_whole_cache_lines_and_small_ones_stay_small() {
    assert_eq!(stride::<256>(pool::<_, 2>()), 320);
    assert!(stride::<256>(keep(Pool::<_, 2>::new()).handle()) < 320);
    assert!(stride::<1>(pool::<_, 2>()) <= 32);
    assert!(stride::<48>(pool::<_, 2>()) <= 96);
}

#[test]
fn a_padded_pool_aligns_its_values_and_drops_those_that_it_kept() {
    #[repr(align(256))]
    struct Page(#[allow(dead_code, reason = "it is only counted")] Rc<()>);

    let (pool, count) = (pool::<_, 3>(), Rc::new(()));
    let pages = [(); 3].map(|()| pool.vacancy().unwrap().reuse(|| Page(count.clone())));
    assert!(pages.iter().all(|page| std::ptr::from_ref::<Page>(page).is_aligned()));
    drop((pool, pages));
    assert_eq!(Rc::strong_count(&count), 1);
}
