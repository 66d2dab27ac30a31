//! Small tokio programs.

use std::sync::Mutex;
use std::time::Duration;

use postlude::backend::Settings;
use postlude::stream::{Allocate, HostKernel, Stream};
use postlude::{Completion, Done, Failure, Instant, Runtime, ThreadPool, Tick};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::{LIMIT, Outcome};

/// A runtime that keeps tokio's time, paused or not.
fn runtime_on_tokio_time() -> Result<Runtime, postlude::SetupError> {
    let start = tokio::time::Instant::now();
    Runtime::new(move || Instant::ZERO + start.elapsed(), Settings::default())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn many_tasks_await_a_thread_pool_through_a_few_slots() -> Outcome {
    let pool = ThreadPool::builder().workers(2).build()?;
    let squarer = pool.register(2, |(n, done): (u64, Completion<u64>)| done.complete(n * n))?;
    let replies = postlude::pool(4)?;

    let mut tasks = JoinSet::new();
    for n in 0..2000 {
        let (squarer, replies) = (squarer.address(), replies.clone());
        tasks.spawn(async move {
            let (done, square) = replies.room().await.reply();
            squarer.room().await.unwrap().post((n, done));
            assert_eq!(square.await, Ok(n * n));
        });
    }
    timeout(LIMIT, tasks.join_all()).await?;

    pool.request_shutdown(LIMIT);
    timeout(LIMIT, pool.stopped()).await?;
    assert_eq!((pool.report().is_clean(), pool.report().totals.handled), (true, 2000));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn aborting_tasks_at_random_strands_no_other_and_leaks_no_slot() -> Outcome {
    let pool = ThreadPool::builder().workers(2).build()?;
    let echo = pool.register(1, |done: Completion<()>| done.complete(()))?;
    let replies = postlude::pool(2)?;
    let ask = |times: usize| {
        let (echo, replies) = (echo.address(), replies.clone());
        tokio::spawn(async move {
            for _ in 0..times {
                let (done, answer) = replies.room().await.reply();
                echo.room().await.unwrap().post(done);
                answer.await.unwrap();
                tokio::task::yield_now().await;
            }
        })
    };

    for _ in 0..100 {
        let doomed = [ask(usize::MAX), ask(usize::MAX), ask(usize::MAX)];
        let survivor = ask(10);
        for task in doomed {
            timeout(LIMIT, ask(1)).await??;
            task.abort();
            assert!(task.await.is_err_and(|error| error.is_cancelled()));
        }
        timeout(LIMIT, survivor).await??;
    }
    assert!(pool.shutdown(LIMIT).is_clean());
    assert_eq!(replies.figures().depth, 0);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_spawned_dispatcher_is_woken_by_every_post_from_a_thread() -> Outcome {
    let runtime = runtime_on_tokio_time()?;
    let dispatcher = tokio::spawn(runtime.runner().clone().run(sleep));
    let echo = runtime.register(1, |done: Completion<()>| done.complete(()))?;
    let replies = postlude::pool(1)?;

    tokio::task::spawn_blocking(move || {
        for _ in 0..2000 {
            let (done, answer) = replies.vacancy().unwrap().reply();
            echo.post(done).unwrap();
            assert_eq!(postlude::wait(answer, LIMIT), Ok(Ok(())));
        }
    })
    .await?;

    runtime.request_shutdown(LIMIT);
    timeout(LIMIT, dispatcher).await??;
    assert!(runtime.report().is_clean());
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn timers_and_the_shutdown_deadline_keep_tokio_time() -> Outcome {
    let runtime = runtime_on_tokio_time()?;
    let dispatcher = tokio::spawn(runtime.runner().clone().run(sleep));
    let (ticks, mut heard) = mpsc::unbounded_channel();
    let ticker = runtime.register(1, move |_: Tick| ticks.send(()).unwrap())?;
    ticker.every(Duration::from_secs(10), 0, |tick| tick)?;
    for tick in 1..=3 {
        timeout(LIMIT, heard.recv()).await?;
        assert_eq!(runtime.now(), Instant::ZERO + Duration::from_secs(10 * tick));
    }

    let _never_finished = runtime.register(1, |_: Done<()>| {})?.reserve(0, |done| done)?;
    runtime.request_shutdown(Duration::from_secs(5));
    timeout(LIMIT, dispatcher).await??;
    assert_eq!(runtime.now(), Instant::ZERO + Duration::from_secs(35));
    assert_eq!((runtime.report().timed_out, runtime.report().leaked), (true, 1));
    Ok(())
}

fn kernel(body: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static) -> HostKernel {
    HostKernel::new(|lens| lens.first().copied(), move |inputs, output| body(inputs[0], output))
}

#[tokio::test]
async fn a_task_awaits_a_streams_results_and_its_fault() -> Outcome {
    let pool = ThreadPool::builder().workers(2).build()?;
    let (stream, replies) = (pool.stream(8)?, postlude::pool(1)?);
    let packets = stream.host_packets(2, 16)?;
    let shout = kernel(|text, output| {
        assert!(!text.is_empty(), "on purpose");
        output.copy_from_slice(&text.to_ascii_uppercase());
    });

    for (text, expected) in
        [("post", Ok("POST")), ("lude", Ok("LUDE")), ("", Err(Failure::Panicked))]
    {
        let mut input = timeout(LIMIT, packets.room()).await?;
        input.write(text.as_bytes())?;
        let output = timeout(LIMIT, packets.room()).await?;
        let (done, result) = replies.room().await.reply();
        let output = stream.launch(&shout, [&input.share()], output)?;
        // The kernel may have failed already, and then the stream refuses at once.
        if let Err(rejected) = stream.deliver(output, done) {
            rejected.payload.1.fail(stream.figures().fault.unwrap());
        }
        let result = timeout(LIMIT, result).await?.map(|packet| packet.bytes().unwrap().to_vec());
        assert_eq!(result, expected.map(Vec::from));
    }
    Ok(())
}

#[tokio::test]
async fn a_packet_is_not_reused_while_its_kernel_runs_though_its_future_has_gone() -> Outcome {
    let pool = ThreadPool::builder().workers(1).build()?;
    let (stream, replies) = (pool.stream(8)?, postlude::pool(1)?);
    let (inputs, outputs) = (stream.host_packets(1, 16)?, stream.host_packets(1, 16)?);
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = Mutex::new(released);
    let slow = kernel(move |_, _| released.lock().unwrap().iter().for_each(drop));

    let (done, result) = replies.room().await.reply();
    stream.deliver(stream.launch(&slow, [&inputs.take()?.share()], outputs.take()?)?, done)?;
    assert!(timeout(Duration::from_millis(1), result).await.is_err());
    assert!(inputs.take().is_err() && outputs.take().is_err());

    drop(release);
    timeout(LIMIT, async { (inputs.room().await, outputs.room().await) }).await?;
    assert_eq!(replies.figures().discarded, 1);
    Ok(())
}
