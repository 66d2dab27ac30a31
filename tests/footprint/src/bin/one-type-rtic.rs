//! A hardware task sends to a software task through `rtic-sync`'s channel.
#![no_std]
#![no_main]

#[rtic::app(device = postlude_boards, peripherals = false, dispatchers = [Software])]
mod app {
    use postlude_footprint::{CAPACITY, Message, Sample, consume, produce, start};
    use rtic_sync::channel::{Channel, Receiver, Sender};

    #[shared]
    struct Shared {}

    #[local]
    struct Local {
        samples: Sender<'static, Sample, CAPACITY>,
    }

    #[init(local = [channel: Channel<Sample, CAPACITY> = Channel::new()])]
    fn init(cx: init::Context) -> (Shared, Local) {
        let (samples, receiver) = cx.local.channel.split();
        _ = consumer::spawn(receiver);
        start();
        (Shared {}, Local { samples })
    }

    #[idle]
    fn idle(_: idle::Context) -> ! {
        loop {
            cortex_m::asm::wfi();
        }
    }

    #[task(binds = SysTick, priority = 2, local = [samples])]
    fn producer(cx: producer::Context) {
        produce(|number| _ = cx.local.samples.try_send(Sample::new(number)));
    }

    #[task(priority = 1)]
    async fn consumer(_: consumer::Context, mut samples: Receiver<'static, Sample, CAPACITY>) {
        while let Ok(sample) = samples.recv().await {
            consume(sample.number());
        }
    }
}
