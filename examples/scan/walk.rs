//! A sorted, depth-first walk in bounded memory.

use std::collections::BinaryHeap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// The bytes of names to hold at once. A directory that has more is listed in several passes.
const NAME_BUDGET: usize = 16 << 20;

pub enum Found {
    File,
    /// A symbolic link or special file inside a directory. Following neither rules out loops,
    /// and reads that never end.
    Skipped,
    Unreadable(io::Error),
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    File,
    Directory,
    Other,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry(Box<OsStr>, Kind);

impl Entry {
    /// The heap that this takes, with the allocator's overhead and a list's spare room.
    fn cost(&self) -> usize {
        self.0.len() + 3 * size_of::<Self>()
    }
}

/// Calls `visit` for everything under `root`, until it fails. Directories whose names `enter`
/// refuses are left out.
pub fn walk<E>(
    root: &Path,
    enter: fn(&OsStr) -> bool,
    visit: &mut impl FnMut(PathBuf, Found) -> Result<(), E>,
) -> Result<(), E> {
    match fs::metadata(root) {
        Ok(metadata) if metadata.is_dir() => walk_directory(root, NAME_BUDGET, enter, visit),
        Ok(_) => visit(root.into(), Found::File),
        Err(error) => visit(root.into(), Found::Unreadable(error)),
    }
}

fn walk_directory<E>(
    directory: &Path,
    budget: usize,
    enter: fn(&OsStr) -> bool,
    visit: &mut impl FnMut(PathBuf, Found) -> Result<(), E>,
) -> Result<(), E> {
    let mut from = Some(OsString::new());
    while let Some(first) = from {
        // Half of the budget is left for the directories below.
        let page = match Page::read(directory, &first, budget / 2) {
            Ok(page) => page,
            Err(error) => return visit(directory.into(), Found::Unreadable(error)),
        };
        let budget = budget.saturating_sub(page.cost);
        for Entry(name, kind) in page.entries.into_sorted_vec() {
            let path = directory.join(&*name);
            match kind {
                Kind::File => visit(path, Found::File)?,
                Kind::Directory if enter(&name) => walk_directory(&path, budget, enter, visit)?,
                Kind::Directory => {}
                Kind::Other => visit(path, Found::Skipped)?,
            }
        }
        from = page.next;
    }
    Ok(())
}

/// A run of a directory's entries that are neighbours in sorted order.
#[derive(Default)]
struct Page {
    entries: BinaryHeap<Entry>,
    cost: usize,
    /// The first name that did not fit.
    next: Option<OsString>,
}

impl Page {
    /// Holds the entries from `first` on that fit in `budget`, and at least one.
    fn read(directory: &Path, first: &OsStr, budget: usize) -> io::Result<Self> {
        let mut page = Self::default();
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let name = entry.file_name();
            if name.as_os_str() < first || page.next.as_ref().is_some_and(|next| name >= *next) {
                continue;
            }
            let kind = match entry.file_type() {
                Ok(kind) if kind.is_dir() => Kind::Directory,
                Ok(kind) if !kind.is_file() => Kind::Other,
                // If its type cannot be read, opening it will say why.
                _ => Kind::File,
            };
            let entry = Entry(name.into(), kind);
            page.cost += entry.cost();
            page.entries.push(entry);
            while page.cost > budget
                && page.entries.len() > 1
                && let Some(last) = page.entries.pop()
            {
                page.cost -= last.cost();
                page.next = Some(last.0.into());
            }
        }
        Ok(page)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_the_same_under_any_budget() {
        let root = tempfile::tempdir().unwrap();
        let mut expected = Vec::new();
        for directory in ["a", "b/a", "c"].map(|name| root.path().join(name)) {
            fs::create_dir_all(&directory).unwrap();
            expected.extend((10..50).map(|n| directory.join(n.to_string().repeat(n % 7 + 1))));
        }
        for file in expected.iter().rev() {
            fs::write(file, "").unwrap();
        }
        for budget in [0, 500, 3000, NAME_BUDGET] {
            let mut found = Vec::new();
            let mut visit = |path, _| {
                found.push(path);
                Ok::<_, ()>(())
            };
            walk_directory(root.path(), budget, |_| true, &mut visit).unwrap();
            assert_eq!(found, expected, "with {budget} bytes");
        }
    }
}
