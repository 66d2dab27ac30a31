//! Programs that must not build. Each has a twin that does, and differs in one definition, so the
//! error is the rule's and not a typing mistake's.
//!
//! Only a phrase of each error is compared: the rest varies with the toolchain.

use crate::programs::build;

fn check([good, bad]: [&str; 2], error: &str, body: &str) {
    build(good, body).unwrap_or_else(|errors| panic!("its twin does not build:\n{errors}"));
    let errors = build(bad, body).expect_err("it builds");
    assert!(errors.contains(error), "it fails for another reason than {error:?}:\n{errors}");
}

/// Each claim's body builds when `T` is the first type, and fails with the error at the second.
macro_rules! rules {
    ($($good:ty, $bad:ty => $error:literal { $($(#[$needs:meta])? $claim:ident $body:block)* })*) => {$($(
        #[test]
        $(#[$needs])?
        fn $claim() {
            let definitions = [stringify!(type T = $good;), stringify!(type T = $bad;)];
            check(definitions, $error, stringify!($body));
        }
    )*)*};
}

rules! {
    Arc<()>, Rc<()> => "`Rc<()>` cannot be sent between threads" {
        a_static_mailboxs_messages_are_send { sync::<Mailbox<T, 1>>(); }
        a_dispatchers_handlers_are_send {
            let (dispatcher, state) = any::<(&'static Dispatcher, T)>();
            dispatcher.register(any::<Address<()>>(), move |()| drop(state.clone()));
        }
        a_runners_handlers_are_send {
            let state = any::<T>();
            any::<Runner>().register(any::<Address<()>>(), move |()| drop(state.clone()));
        }
        #[cfg(feature = "host")]
        a_handler_on_the_heap_is_send {
            fn register<A: Heap>(state: T) {
                any::<Runner>().register_in::<A, (), _>(any(), any(), move |()| drop(state.clone()));
            }
        }
        #[cfg(feature = "sources")]
        a_handler_by_reference_is_send_unless_its_runner_is_local {
            let state = any::<T>();
            let handler = Box::leak(Box::new(move |()| drop(state.clone())));
            any::<Runner>().register(any::<Address<()>>(), by_ref(handler));
        }
        #[cfg(all(feature = "async", feature = "lifecycle"))]
        a_future_is_send_unless_its_spawner_is_local {
            any::<Spawner<256, Local>>().spawn(std::future::ready(Rc::new(())), any());
            any::<Spawner>().spawn(std::future::ready(any::<T>()), any());
        }
        #[cfg(feature = "lifecycle")]
        a_handler_that_is_built_from_its_registration_is_send {
            let state = any::<T>();
            let handler = move |()| drop(state.clone());
            any::<Runner>().register_from(any::<Address<()>>(), "", |_| handler);
        }
        a_task_is_send { let state = any::<T>(); Task::new(move || drop(state)); }
        a_static_pools_values_are_send { sync::<Pool<T, 1>>(); }
        a_pool_handle_is_send_only_if_its_values_are { send::<PoolHandle<T>>(); }
        a_pool_handle_is_sync_only_if_its_values_are_send { sync::<PoolHandle<T>>(); }
        a_vacancy_is_send_only_if_its_value_is { send::<Vacancy<T>>(); }
        an_owned_packet_is_send_only_if_its_value_is { send::<Owned<T>>(); }
        a_shared_packet_is_send_only_if_its_value_is { send::<Shared<T>>(); }
        a_loan_is_send_only_if_its_payload_is { send::<Loan<T>>(); }
    }
    Arc<()>, Rc<()> => "trait bounds were not satisfied" {
        a_mailbox_is_made_only_for_messages_that_are_send { Mailbox::<T, 1>::new(); }
        #[cfg(feature = "host")]
        a_heap_mailboxs_messages_are_send { fn make<A: Heap>() { Address::<T>::new_in::<A>(1); } }
        a_joins_values_are_send { any::<Vacancy<Join<T, 1>>>().join_first(any()); }
        #[cfg(feature = "async")]
        a_replys_value_is_send { any::<Vacancy<Reply<T>>>().reply(); }
    }
    Arc<u8>, Cell<u8> => "`Cell<u8>` cannot be shared between threads" {
        a_shared_packet_is_send_only_if_its_value_is_sync { send::<Shared<T>>(); }
        a_shared_packet_is_sync_only_if_its_value_is { sync::<Shared<T>>(); }
        an_owned_packet_is_sync_only_if_its_value_is { sync::<Owned<T>>(); }
        a_concurrent_handler_is_sync {
            let state = any::<T>();
            let handler = move |()| drop(state.clone());
            any::<Runner<Local>>().register_concurrent(any::<Address<()>>(), "", handler);
        }
    }
    Anywhere, Local => "between threads safely" {
        a_local_runner_is_not_send { send::<Runner<T>>(); }
        a_local_runner_is_not_sync { sync::<Runner<T>>(); }
        #[cfg(all(feature = "async", feature = "lifecycle"))]
        a_local_spawner_is_not_send { send::<Spawner<256, T>>(); }
        #[cfg(all(feature = "async", feature = "lifecycle"))]
        a_local_spawner_is_not_sync { sync::<Spawner<256, T>>(); }
    }
    [usize; 2], [usize; 3] => "this handler is larger than two words" {
        a_handler_fits_in_two_words {
            let state = any::<T>();
            any::<Runner>().register(any::<Address<()>>(), move |()| drop(state));
        }
    }
    u64, Aligned => "this handler is larger than two words" {
        a_handler_is_aligned_for_its_room {
            let state = any::<T>();
            any::<Runner>().register(any::<Address<()>>(), move |()| drop(state));
        }
    }
    [u8; 200], [u8; 300] => "larger than its spawner's BYTES" {
        #[cfg(all(feature = "async", feature = "lifecycle"))]
        a_future_fits_its_spawner { any::<Spawner>().spawn(std::future::ready(any::<T>()), any()); }
    }
    (), u8 => "a closure that captures nothing" {
        an_adapted_address_stores_no_constructor {
            let state = any::<T>();
            any::<Address<T>>().adapt(move |()| state);
        }
    }
    Topic<u8, 1024>, Topic<u8, 1025> => "from 1 to 1,024" {
        a_topics_round_fits_on_a_stack { T::new(); }
    }
    [u8; 48], [u8; 49] => "captures too much for a Task" {
        a_task_fits_its_capacity { let state = any::<T>(); Task::new(move || drop(state)); }
    }
    u64, Aligned => "captures too much for a Task" {
        a_task_is_aligned_for_its_room { let state = any::<T>(); Task::new(move || drop(state)); }
    }
    Mailbox<u8, 1>, Mailbox<u8, 0> => "capacity is zero or too large" {
        a_mailbox_has_a_slot { T::new(); }
    }
    Mailbox<(), 0x7fff_ffff>, Mailbox<(), 0x8000_0000> => "capacity is zero or too large" {
        a_mailboxs_positions_can_be_told_apart { T::new(); }
    }
    Pool<u8, 1>, Pool<u8, 0> => "capacity is zero or too large" {
        a_pool_has_a_slot { T::new(); }
    }
    Router<u8, 4>, Router<u8, 3> => "a power of two" {
        a_routers_capacity_is_a_power_of_two { T::new(); }
    }
}

/// The body builds when `T<'a>` borrows for `'static`, and not when it borrows for `'a`.
fn check_lifetime(error: &str, body: &str) {
    check(["type T<'a> = &'static u8;", "type T<'a> = &'a u8;"], error, body);
}

#[test]
fn handles_are_invariant() {
    let always =
        "Address Registration Completion Loan PoolHandle Vacancy Owned Shared Permit".split(' ');
    let of_futures = ["Pending"].into_iter().filter(|_| cfg!(feature = "async"));
    let casts = always.chain(of_futures).flat_map(|handle| {
        let (long, short) = (format!("{handle}<&'static u8>"), format!("{handle}<T<'a>>"));
        [format!("(it: {long}) -> {short}"), format!("(it: {short}) -> {long}")]
    });
    let casts: Vec<_> = casts.map(|cast| format!("{{ fn cast<'a>{cast} {{ it }} }}")).collect();
    let body = format!("{{ {} }}", casts.concat());
    assert_eq!(build("type T<'a> = &'static u8;", &body), Ok(()));
    let errors = build("type T<'a> = &'a u8;", &body).expect_err("it builds");
    assert_eq!(
        errors.matches("lifetime may not live long enough").count(),
        casts.len(),
        "{errors}"
    );
}

#[test]
fn a_message_borrows_nothing() {
    check_lifetime("live long enough", "{ fn make<'a>() { Mailbox::<T<'a>, 1>::new(); } }");
}

#[test]
fn a_handler_borrows_nothing_even_on_a_local_runner() {
    let register = r#"any::<Runner<Local>>().register(any::<Address<()>>(), move |()| drop(it))"#;
    check_lifetime("escapes", &format!("{{ fn lend<'a>(it: T<'a>) {{ {register}; }} }}"));
}

#[test]
fn a_task_borrows_nothing() {
    check_lifetime("escapes", "{ fn lend<'a>(it: T<'a>) { Task::new(move || drop(it)); } }");
}

#[test]
fn a_closure_that_takes_the_context_is_told_what_to_wrap_it_in() {
    for (register, wrapper) in
        [("register_with", "with_context"), ("register_concurrent", "concurrent_with_context")]
    {
        let good = format!("use postlude_core::{wrapper} as wrap;");
        let body = format!(
            r#"{{ any::<Runner>().{register}(any::<Address<u8>>(), "", wrap(|_, _| {{}})); }}"#
        );
        check(
            [&good, "use std::convert::identity as wrap;"],
            &format!("goes in `{wrapper}`"),
            &body,
        );
    }
}
