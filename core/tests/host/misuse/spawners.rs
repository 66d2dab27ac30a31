//! Misuse of the storage for futures.

use postlude_core::*;

use crate::system::{Clock, dispatcher, keep, mailbox, shut_down};

/// A local one could otherwise send a future that is not `Send` to another thread.
#[test]
fn a_stopped_dispatchers_spawner_never_reaches_another_dispatcher() {
    let [first, second] = [(); 2].map(|()| dispatcher::<0>(Clock::default()));
    let (used, unused) = (keep(Futures::<1>::new()), keep(Futures::<1>::new()));
    let old = first.spawner(used, Priority::Normal).unwrap();
    shut_down(&first);
    assert_eq!(first.spawner(unused, Priority::Normal).err(), Some(SetupError::ShuttingDown));

    assert_eq!(second.spawner(used, Priority::Normal).err(), Some(SetupError::Occupied));
    let refused = old.spawn(async {}, mailbox::<Done<()>, 1>().completion().unwrap()).err();
    assert_eq!(refused.map(|it| it.reason), Some(Refusal::ShuttingDown));
    assert!(second.spawner(unused, Priority::Normal).is_ok());
    shut_down(&second);
}
