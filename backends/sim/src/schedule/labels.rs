//! What a report calls each handler: its name, shortened, and a number if others have had that too.

use std::collections::HashMap;

use postlude_core::HandlerInfo;

use super::Actor;

struct Label {
    name: &'static str,
    text: Actor,
    /// Its mailbox can still refuse posts, and can get another handler.
    has_gone: bool,
}

#[derive(Default)]
pub(crate) struct Labels {
    by_mailbox: HashMap<usize, Label>,
    /// How many of each short name have had a number, which is never given again.
    counts: HashMap<String, usize>,
}

impl Labels {
    /// Those of one name are numbered in the order of `all` the handlers that there are.
    pub(crate) fn of(
        &mut self,
        mailbox: usize,
        name: &'static str,
        all: impl Iterator<Item = HandlerInfo>,
    ) -> Actor {
        let short = shorten(name);
        if !self.is_known(mailbox) {
            let is_new = |it: &HandlerInfo| !self.is_known(it.mailbox) && shorten(it.name) == short;
            let (seconds, firsts): (Vec<_>, Vec<_>) =
                all.filter(is_new).partition(|it| it.is_second);
            let count = self.counts.entry(short.clone()).or_default();
            let is_alone = *count + firsts.len() == 1;
            for HandlerInfo { mailbox, name, is_second, .. } in firsts.into_iter().chain(seconds) {
                *count += usize::from(!is_second);
                let number =
                    if is_alone || is_second { String::new() } else { format!(" #{count}") };
                let text = format!("{short:?}{number}");
                self.by_mailbox.insert(mailbox, Label { name, text, has_gone: false });
            }
        }
        let label = self.by_mailbox.get(&mailbox).filter(|label| label.name == name);
        label.map_or_else(|| format!("{short:?}"), |label| label.text.clone())
    }

    fn is_known(&self, mailbox: usize) -> bool {
        self.by_mailbox.get(&mailbox).is_some_and(|label| !label.has_gone)
    }

    pub(crate) fn note_removed(&mut self, mailbox: usize) {
        self.by_mailbox.entry(mailbox).and_modify(|label| label.has_gone = true);
    }
}

/// Of a type's name, the last part of its path, with no generic arguments.
pub(super) fn shorten(name: &str) -> String {
    if !name.contains("::") {
        return name.into();
    }
    let mut depth = 0_usize;
    let is_outside = |&letter: &char| {
        depth += usize::from(letter == '<');
        let was_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(letter == '>'));
        was_outside
    };
    let plain: String = name.replace("->", "").chars().filter(is_outside).collect();
    plain.rsplit("::").next().unwrap_or_default().into()
}
