//! Features only add: what builds with none of them builds with any, since another crate may switch
//! one on. `.ci/small` and the workspace's tests between them try each set.

use crate::programs::build;

#[track_caller]
fn assert_fits(state: &str, body: &str) {
    let built = build(&format!("type T = {state};"), body);
    built.unwrap_or_else(|errors| panic!("{state} does not fit:\n{errors}"));
}

const IN_A_HANDLER: &str = "{
    let state = any::<T>();
    any::<Runner>().register(any::<Address<()>>(), move |()| _ = std::hint::black_box(&state));
}";
const IN_A_TASK: &str = "{ let state = any::<T>(); Task::new(move || drop(state)); }";

#[test]
fn a_handler_holds_two_registrations_whatever_the_features() {
    assert_fits("[Registration<u8>; 2]", IN_A_HANDLER);
    assert_fits("[Option<Registration<u8>>; 2]", IN_A_HANDLER);
}

#[test]
#[cfg(feature = "async")]
fn a_handler_holds_two_permits_whatever_the_features() {
    assert_fits("[Permit<u8>; 2]", IN_A_HANDLER);
}

#[test]
fn a_task_holds_a_completion_and_16_bytes_whatever_the_features() {
    assert_fits("(Completion<u8>, [u8; 16])", IN_A_TASK);
}

#[test]
fn a_task_holds_a_loan_and_8_bytes_whatever_the_features() {
    assert_fits("Loan<[u8; 8]>", IN_A_TASK);
    assert_fits("(Loan<()>, [u8; 8])", IN_A_TASK);
}

#[test]
fn a_task_holds_six_registrations_whatever_the_features() {
    assert_fits("[Registration<u8>; 6]", IN_A_TASK);
}
