//! Six ordering bugs of different kinds, each of which passes under `Sim::new`. The benchmark of
//! the explorer has them too.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use postlude::stream::Stream;
use postlude::*;

use super::{Outcome, ms};

/// It is told whether to mend its bug.
pub type Planted = fn(&Sim, bool) -> Outcome;

/// A client asks for squares, one at a time, and gives each 5 ms. It takes a late answer for that to
/// its next question.
pub fn stale_reply(sim: &Sim, is_mended: bool) -> Outcome {
    enum Event {
        Ask,
        Answer(u32, u32),
    }

    let (pool, client) = (sim.thread_pool(2)?, mailbox(8)?);
    let asker = client.clone();
    let square = move |n: u32| _ = asker.post(Event::Answer(n, n * n));
    let server = pool.register_with(8, "server", square)?.address();
    let (mut asked, mut timeout) = (0, None::<Timer>);
    let handler = with_context(move |event, cx| {
        if let Event::Answer(question, answer) = event {
            if is_mended && question != asked {
                return;
            }
            assert_eq!(answer, asked * asked);
            timeout.take().map(|timer| timer.cancel());
        }
        if asked < 4 {
            asked += 1;
            timeout = cx.after(ms(5), 0, |_| Event::Ask).ok();
            let _ = server.post(asked);
        }
    });
    sim.register_with(client, "client", handler)?.post(Event::Ask)?;
    sim.advance(ms(100));
    Ok(())
}

/// A batcher flushes at its stop, but the parser before it may still have records to pass on.
pub fn flush_at_shutdown(sim: &Sim, is_mended: bool) -> Outcome {
    enum Event {
        Life(LifeEvent),
        Record,
    }

    let (written, parsed) = (Rc::new(Cell::new(0)), Rc::new(Cell::new(0)));
    let (total, mut batch, mut has_stopped) = (written.clone(), 0, false);
    let batcher = with_life(Event::Life, move |event| {
        let is_stop = matches!(event, Event::Life(LifeEvent::Stop));
        has_stopped |= is_stop;
        batch += u32::from(matches!(event, Event::Record));
        if batch == 4 || is_stop || is_mended && has_stopped {
            total.set(total.get() + std::mem::take(&mut batch));
        }
    });
    let (batcher, count) = (sim.register_with(16, "batcher", batcher)?, parsed.clone());
    let parse = move |()| count.set(count.get() + u32::from(batcher.post(Event::Record).is_ok()));
    let (parser, mut lines) = (sim.register_with(16, "parser", parse)?, 0..10);
    sim.outside("reader", move || lines.next().and(parser.post(()).ok()).map(|()| ms(1)));
    sim.advance(ms(200));
    assert!(sim.shutdown(ms(1000)).is_clean());
    assert_eq!(written.get(), parsed.get());
    Ok(())
}

/// A handler gives out a job and then announces it, but the job's result can get there first.
pub fn result_before_announcement(sim: &Sim, is_mended: bool) -> Outcome {
    enum News {
        Begun,
        Ended,
    }

    let (pool, mut running) = (sim.thread_pool(2)?, 0_u32);
    let count = move |news| match news {
        News::Begun => running += 1,
        News::Ended => running = running.checked_sub(1).expect("a job ended that never began"),
    };
    let ledger = pool.register_with(8, "ledger", count)?.address();
    let reporter = ledger.clone();
    let worker = pool.register_with(8, "worker", move |()| _ = reporter.post(News::Ended))?;
    let hand_out = move |()| {
        let announce = |is_time| is_time && ledger.post(News::Begun).is_ok();
        announce(is_mended);
        let _ = worker.post(());
        announce(!is_mended);
    };
    pool.register_with(1, "foreman", hand_out)?.post(())?;
    sim.run_until_idle();
    Ok(())
}

/// Chunks are compressed side by side, and written as they come.
pub fn chunks_out_of_order(sim: &Sim, is_mended: bool) -> Outcome {
    let (pool, file) = (sim.thread_pool(4)?, Rc::new(RefCell::new(Vec::new())));
    let written = file.clone();
    let write = move |chunk: u32| {
        let mut file = written.borrow_mut();
        let place = if is_mended { file.partition_point(|&it| it < chunk) } else { file.len() };
        file.insert(place, chunk);
    };
    let writer = sim.register_with(32, "writer", write)?.address();
    let compress = pool.register_concurrent(32, "compress", move |it: u32| _ = writer.post(it))?;
    (0..32).try_for_each(|chunk| compress.post(chunk))?;
    sim.run_until_idle();
    assert!(file.borrow().iter().copied().eq(0..32));
    Ok(())
}

/// A handler reads an interrupt's count, reports it, and only then clears it.
pub fn lost_interrupt(sim: &Sim, is_mended: bool) -> Outcome {
    let (pulses, total) = (Arc::new(AtomicU32::new(0)), Rc::new(Cell::new(0)));
    let sum = total.clone();
    let display = sim.register_with(16, "display", move |n: u32| sum.set(sum.get() + n))?;
    let counted = pulses.clone();
    let read = move |_: Raised| {
        let count = if is_mended { counted.swap(0, SeqCst) } else { counted.load(SeqCst) };
        let _ = display.post(count);
        if !is_mended {
            counted.store(0, SeqCst);
        }
    };
    let (edge, mut edges) = (sim.register_with(1, "meter", read)?.flags(0, |it| it)?, 0..10);
    sim.outside("interrupt", move || {
        edges.next()?;
        pulses.fetch_add(1, SeqCst);
        edge.raise(1).ok().map(|_| ms(2))
    });
    sim.advance(ms(200));
    assert_eq!(total.get(), 10);
    Ok(())
}

/// A result is read from one stream, with no wait for the other that it depends on.
pub fn streams_with_no_wait(sim: &Sim, is_mended: bool) -> Outcome {
    let (upload, compute, log) =
        (sim.stream(4)?, sim.stream(4)?, Rc::new(RefCell::new(Vec::new())));
    let seen = log.clone();
    let host =
        sim.register_with(4, "host", move |done: Done<()>| seen.borrow_mut().push(done.key))?;
    upload.notify(host.reserve(1, |done| done)?)?;
    if is_mended {
        compute.wait_for(&upload)?;
    }
    compute.notify(host.reserve(2, |done| done)?)?;
    sim.advance(ms(100));
    assert_eq!(log.take(), [1, 2]);
    Ok(())
}
