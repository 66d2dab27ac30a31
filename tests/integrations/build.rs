//! Lists the manual's pages as documented modules, so that a new page cannot go untested.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

/// Pages whose snippets need Linux.
const LINUX_ONLY: [&str; 1] = ["epoll"];

/// A snippet with no `main` or test is the body of a `main` that returns a `Result`. rustdoc learns
/// that from a last line, which is added here because Markdown cannot hide it.
///
/// A snippet marked `file=` is no doctest: `tests/manual.rs` compares it with that file, which CI runs.
fn as_doctests(page: &str) -> String {
    let finish = |(index, part): (usize, &str)| {
        if index % 2 == 1 && part.lines().next().is_some_and(|fence| fence.contains(" file=")) {
            return "text\n".to_owned();
        }
        let is_whole = part.contains("fn main(") || part.contains("#[test]");
        let is_body = index % 2 == 1 && part.starts_with("rust") && !is_whole;
        let last_line = if is_body { "Ok::<(), Box<dyn std::error::Error>>(())\n" } else { "" };
        format!("{part}{last_line}")
    };
    page.split("```").enumerate().map(finish).collect::<Vec<_>>().join("```")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=../../docs");
    println!("cargo::rerun-if-changed=../../README.md");

    let mut pages = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("docs"))? {
        pages.push(entry?.path());
    }
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));

    let mut modules = String::new();
    for page in pages {
        let name = page.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let copy = out.join(&name).with_extension("md");
        fs::write(&copy, as_doctests(&fs::read_to_string(page)?))?;
        let only = if LINUX_ONLY.contains(&&*name) { "target_os = \"linux\"" } else { "" };
        let name = name.replace('-', "_");
        writeln!(modules, "#[cfg(all({only}))] #[doc = include_str!({copy:?})] mod r#{name} {{}}")?;
    }
    Ok(fs::write(out.join("pages.rs"), modules)?)
}
