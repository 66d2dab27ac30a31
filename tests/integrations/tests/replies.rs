//! Awaiting a completion.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};

use postlude::{Completion, Failure, Pending, PoolHandle, Reply};

use crate::Outcome;
use crate::task::Task;

#[test]
fn a_future_dropped_at_any_point_frees_its_slot_and_its_value() -> Outcome {
    // The future is dropped after this many of: a poll, the completion, another poll.
    for steps in 0..=3 {
        let (replies, value) = (postlude::pool(1)?, Arc::new(()));
        let (completion, answer) = replies.vacancy()?.reply();
        let (mut completion, mut task) = (Some(completion), Task::new(answer));
        let mut complete = || completion.take().into_iter().for_each(|c| c.complete(value.clone()));
        for step in 0..steps {
            match step {
                0 => assert!(task.poll().is_none()),
                1 => complete(),
                _ => assert!(matches!(task.settle(), Some(Ok(_)))),
            }
        }
        task.cancel();
        assert_eq!(replies.figures().depth, usize::from(steps < 2), "unfinished work has the slot");
        complete();

        assert_eq!((replies.figures().depth, Arc::strong_count(&value)), (0, 1));
        assert_eq!(replies.figures().discarded, u64::from(steps < 3));
    }
    Ok(())
}

#[test]
fn every_way_to_end_a_completion_wakes_its_future() -> Outcome {
    let replies = postlude::pool(1)?;
    let check = |end: fn(Completion<u8>), expected| {
        let (completion, answer) = replies.vacancy().unwrap().reply();
        let mut task = Task::new(answer);
        assert_eq!(task.poll(), None);
        end(completion);
        assert_eq!(task.settle(), Some(expected));
    };
    check(|completion| completion.complete(7), Ok(7));
    check(|completion| completion.fail(Failure::Code(3)), Err(Failure::Code(3)));
    check(Completion::cancel, Err(Failure::Cancelled));
    check(drop, Err(Failure::Abandoned));
    Ok(())
}

#[test]
fn a_future_that_moves_to_another_task_wakes_that_one() -> Outcome {
    let (completion, mut answer) = postlude::pool(1)?.vacancy()?.reply();
    assert_eq!(Task::new(&mut answer).poll(), None);
    let mut second = Task::new(&mut answer);
    assert_eq!(second.poll(), None);
    completion.complete(7);
    assert_eq!(second.settle(), Some(Ok(7)));
    Ok(())
}

#[test]
fn a_lent_payload_is_dropped_once_if_its_future_has_gone() -> Outcome {
    let (replies, payload) = (postlude::pool(1)?, Arc::new(()));
    let (loan, back) = replies.vacancy()?.lend(payload.clone());
    drop(back);
    loan.serve(|lent| assert_eq!(Arc::strong_count(lent), 2));
    assert_eq!(Arc::strong_count(&payload), 1);
    assert_eq!((replies.figures().depth, replies.figures().discarded), (0, 1));
    Ok(())
}

#[test]
fn the_slot_is_free_once_the_future_has_gone_though_the_completer_has_not_returned() -> Outcome {
    /// Runs its task inside `wake`, as a faster thread would.
    struct Eager(Mutex<Option<Pending<u8>>>, PoolHandle<Reply<u8>>);

    impl Wake for Eager {
        fn wake(self: Arc<Self>) {
            let answer = self.0.lock().unwrap().take().unwrap();
            assert_eq!(Task::new(answer).poll(), Some(Ok(7)));
            assert!(self.1.vacancy().is_ok());
        }
    }

    let replies = postlude::pool(1)?;
    let (completion, mut answer) = replies.vacancy()?.reply();
    let task = Arc::new(Eager(Mutex::new(None), replies));
    let waker = Waker::from(task.clone());
    assert!(Pin::new(&mut answer).poll(&mut Context::from_waker(&waker)).is_pending());
    *task.0.lock().unwrap() = Some(answer);
    completion.complete(7);
    assert!(task.0.lock().unwrap().is_none());
    Ok(())
}
