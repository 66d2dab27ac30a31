//! Prints the public items in one of rustdoc's JSON files, one a line.

use std::collections::HashSet;
use std::error::Error;

use public_api::Builder;

/// Automatic traits that are unstable, or that we make no promise about.
const UNLISTED: [&str; 4] =
    ["::Freeze for ", "::UnsafeUnpin for ", "UnwindSafe for ", "::StructuralPartialEq for "];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args_os().nth(1).ok_or("usage: postlude-api FILE.json")?;
    let api = Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;

    // A trait says what methods its implementations have, so those are left out.
    let is_trait_impl = |line: &str| line.starts_with("impl") && line.contains(" for ");
    let trait_impls: HashSet<_> =
        api.items().filter(|item| is_trait_impl(&item.to_string())).map(|item| item.id()).collect();

    for item in api.items() {
        let line = item.to_string();
        let implied = item.parent_id().is_some_and(|parent| trait_impls.contains(&parent))
            && !line.starts_with("pub type");
        if !implied && !UNLISTED.iter().any(|name| line.contains(name)) {
            println!("{line}");
        }
    }
    Ok(())
}
