//! What doctests cannot check of README.md and docs/.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap().replace("\r\n", "\n")
}

fn docs() -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "md"))
}

fn pages() -> impl Iterator<Item = PathBuf> {
    docs().chain([root().join("README.md")])
}

/// Each fenced block's language and code.
fn snippets(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}

#[test]
fn the_first_code_in_the_readme_is_the_hello_example() {
    let readme = read("README.md");
    assert_eq!(snippets(&readme).next(), Some(("rust", &*read("examples/hello.rs"))));
}

#[test]
fn no_rust_snippet_is_kept_from_the_compiler() {
    for page in pages() {
        for (language, _) in snippets(&read(&page)) {
            assert!(!language.contains("ignore") && language != "rs", "{page:?}: {language}");
        }
    }
}
