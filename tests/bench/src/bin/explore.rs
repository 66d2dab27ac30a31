//! How many schedules a second an explorer runs, beside shuttle, and how soon it finds a bug.
//!
//! ```sh
//! cargo run --release -p postlude-bench --features explore --bin explore
//! ```

#[path = "../../../hosts/explore/planted.rs"]
mod planted;

use std::time::{Duration, Instant};

use postlude::sim::{Explorer, Fault};
use postlude::{Address, Sim};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// So many items go through so many stages, which makes 100 messages.
const ITEMS: u32 = 25;
const STAGES: [&str; 4] = ["parse", "enrich", "encode", "sink"];
const SCHEDULES: u64 = 5000;
const SAMPLES: usize = 7;
/// How many separate ranges of seeds each bug is looked for in.
const SEARCHES: u64 = 100;

fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// With any `workers`, the middle stages are on a pool and an outside thread posts the items.
fn pipeline(sim: &Sim, workers: usize) -> Outcome {
    let pool = (workers > 0).then(|| sim.thread_pool(workers)).transpose()?;
    let (mut expected, room) = (0..ITEMS, ITEMS as usize);
    let check = move |item: u32| assert_eq!(Some(item), expected.next());
    let sink = sim.register_with(room, STAGES[3], check)?;
    let mut first: Address<u32> = sink.address();
    for (index, &name) in STAGES[..3].iter().enumerate().rev() {
        let pass_on = move |item| first.post(item).unwrap();
        first = match pool.as_ref().filter(|_| index > 0) {
            Some(pool) => pool.register_with(room, name, pass_on)?.address(),
            None => sim.register_with(room, name, pass_on)?.address(),
        };
    }
    let mut items = 0..ITEMS;
    match pool {
        Some(_) => sim.outside("source", move || first.post(items.next()?).ok().map(|()| ms(0))),
        None => items.try_for_each(|item| first.post(item))?,
    }
    sim.advance(ms(1000));
    assert_eq!(sink.figures().handled, u64::from(ITEMS));
    Ok(())
}

/// A thread and a channel for each stage.
fn pipeline_on_shuttle() {
    use shuttle::{sync::mpsc, thread};

    let (first, mut last) = mpsc::sync_channel(ITEMS as usize);
    for _ in &STAGES[..3] {
        let (next, output) = mpsc::sync_channel(ITEMS as usize);
        let input = std::mem::replace(&mut last, output);
        thread::spawn(move || input.iter().for_each(|item| next.send(item).unwrap()));
    }
    let sink = thread::spawn(move || assert!(last.iter().eq(0..ITEMS)));
    (0..ITEMS).for_each(|item| first.send(item).unwrap());
    drop(first);
    sink.join().unwrap();
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn sorted(mut figures: Vec<f64>) -> Vec<f64> {
    figures.sort_by(f64::total_cmp);
    figures
}

fn measure_schedules() {
    let explore =
        |workers| Explorer::new().seeds(0..SCHEDULES).run(move |sim| pipeline(sim, workers));
    let contenders: [(&str, &dyn Fn()); 3] = [
        ("shuttle, a thread a stage", &|| {
            shuttle::check_random(pipeline_on_shuttle, SCHEDULES as usize)
        }),
        ("postlude, one runtime", &|| explore(0)),
        ("postlude, a loop, a pool and a thread", &|| explore(4)),
    ];
    // Interleaved, so that a change in the machine's speed reaches all alike.
    let samples =
        [(); SAMPLES].map(|()| contenders.map(|(_, run)| SCHEDULES as f64 / seconds(run)));
    let rates = |index: usize| sorted(samples.iter().map(|sample| sample[index]).collect());
    println!(
        "\n{:40} {:>9} {:>9} {:>9} {:>7}",
        "schedules a second", "median", "least", "most", "ratio"
    );
    for (index, (name, _)) in contenders.iter().enumerate() {
        let (own, peer) = (rates(index), rates(0)[SAMPLES / 2]);
        let [median, least, most] = [SAMPLES / 2, 0, SAMPLES - 1].map(|place| own[place]);
        println!("{name:40} {median:9.0} {least:9.0} {most:9.0} {:7.1}", median / peer);
    }
}

fn measure_searches() {
    let stopping = Explorer::new().inject(Fault::Shutdown(ms(1000)));
    let bugs: [(&str, planted::Planted, Explorer); 6] = [
        ("a stale reply", planted::stale_reply, Explorer::new()),
        ("a flush at shutdown", planted::flush_at_shutdown, stopping),
        ("a result before its announcement", planted::result_before_announcement, Explorer::new()),
        ("chunks out of order", planted::chunks_out_of_order, Explorer::new()),
        ("a lost interrupt", planted::lost_interrupt, Explorer::new()),
        ("streams with no wait", planted::streams_with_no_wait, Explorer::new()),
    ];
    println!(
        "{:40} {:>9} {:>9} {:>12}",
        "to find and cut down", "median ms", "most ms", "most seeds"
    );
    for (name, bug, explorer) in bugs {
        let mut most_seeds = 0;
        let search = |first: u64| {
            let explorer = explorer.clone().seeds(first..first + 1_000_000);
            1e3 * seconds(|| {
                let found = explorer.find(move |sim| bug(sim, false)).expect("it was not found");
                most_seeds = most_seeds.max(found.seed() - first + 1);
            })
        };
        let times = sorted((0..SEARCHES).map(|index| index * 1_000_000).map(search).collect());
        let (median, most) = (times[times.len() / 2], times[times.len() - 1]);
        println!("{name:40} {median:9.1} {most:9.1} {most_seeds:12}");
    }
}

fn main() {
    // Each bug's last run would print its panic.
    let print = std::panic::take_hook();
    let is_planted = |place: &std::panic::Location| place.file().ends_with("planted.rs");
    std::panic::set_hook(Box::new(move |it| {
        if !it.location().is_some_and(is_planted) {
            print(it);
        }
    }));
    measure_searches();
    // Last, since shuttle leaves a panic hook of its own.
    measure_schedules();
}
