use crate::registers::{Register, Registers};
use crate::safety::{Data, Event, Safety};
use postlude::{Mailbox, Sim};

use super::leak;

#[test]
fn a_fault_gets_in_when_data_fills_every_slot() {
    let (sim, registers) = (Sim::new(), leak(Registers::new()));
    let data = leak(Mailbox::<Data, 4>::new());
    let safety = sim.register(2, Safety { registers, data: data.address() }).unwrap();
    safety.add_mailbox(data, Event::Data).unwrap();

    while data.post(Data::Chatter).is_ok() {}
    safety.post(Event::Fault(0x40)).unwrap();
    sim.run_until_idle();
    assert_eq!(registers.get(Register::Fault), 0x40);
    // The two mailboxes take turns.
    assert!(registers.get(Register::BacklogAtFault) >= 3);
    assert_eq!(data.address().figures().depth, 0);
}
