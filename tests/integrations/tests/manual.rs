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
    let examples = fs::read_dir(root().join("examples")).unwrap().map(|it| it.unwrap().path());
    let folders = examples.chain([root(), root().join("tests"), root().join("docs/api")]);
    docs().chain(folders.map(|folder| folder.join("README.md")).filter(|page| page.exists()))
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

/// A manifest is quoted from its dependencies on, as a reader beside the checkout would write it.
#[test]
fn a_snippet_that_names_a_file_is_that_file() {
    let mut quoted = 0;
    for page in pages() {
        for (language, code) in snippets(&read(&page)) {
            let Some((_, path)) = language.split_once(" file=") else { continue };
            assert!(path.starts_with("examples/tutorial/"), "CI may not run {path}");
            let mut file = read(path);
            if path.ends_with("Cargo.toml") {
                let dependencies = &file[file.find("[dependencies]").unwrap()..];
                file = dependencies.replace("../../..", "../postlude");
            }
            assert_eq!(code, file, "{page:?} misquotes {path}");
            quoted += 1;
        }
    }
    assert!(quoted > 0);
}

#[test]
fn no_rust_snippet_is_kept_from_the_compiler() {
    for page in pages() {
        for (language, _) in snippets(&read(&page)) {
            assert!(!language.contains("ignore") && language != "rs", "{page:?}: {language}");
        }
    }
}

#[test]
fn no_snippet_has_a_line_that_only_rustdoc_would_hide() {
    for page in pages() {
        let text = read(&page);
        let rust = snippets(&text).filter(|(language, _)| language.starts_with("rust"));
        for line in rust.flat_map(|(_, code)| code.lines()).map(str::trim) {
            assert!(line != "#" && !line.starts_with("# "), "{page:?}: {line}");
        }
    }
}

#[test]
fn no_dependency_line_asks_a_registry_for_postlude() {
    for page in pages() {
        for line in read(&page).lines().filter(|line| line.starts_with("postlude")) {
            let is_dependency = line.contains(" = ");
            assert!(!is_dependency || line.contains("path = "), "{page:?}: {line}");
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_to_its_heading() {
    fn anchor(heading: &str) -> String {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
    }

    for page in pages() {
        let text = read(&page);
        let prose = text.split("```").step_by(2);
        let links = prose.flat_map(|prose| prose.split("](").skip(1));
        for link in links.filter_map(|it| it.split(')').next()).filter(|it| !it.contains("://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let mut target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?} links to {link}");
            if !heading.is_empty() {
                target.extend(target.is_dir().then_some("README.md"));
                let is_it = |line: &str| line.starts_with('#') && anchor(line) == heading;
                assert!(read(target).lines().any(is_it), "{page:?} links to {link}");
            }
        }
    }
}

#[test]
fn every_test_that_the_guarantees_name_exists() {
    fn sources(folder: &Path) -> String {
        let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        entries
            .map(|path| match path.extension() {
                Some(extension) if extension == "rs" => read(path),
                _ if path.is_dir() && !path.ends_with("target") => sources(&path),
                _ => String::new(),
            })
            .collect()
    }

    let code = sources(&root().join("core"))
        + &sources(&root().join("backends"))
        + &sources(&root().join("tests"));
    let page = read("docs/guarantees.md");
    let claims: Vec<_> = page
        .split('`')
        .skip(1)
        .step_by(2)
        .filter(|quoted| quoted.matches('_').count() > 1 && !quoted.contains(' '))
        .collect();
    assert!(claims.len() > 12);
    for claim in claims {
        assert!(
            ["(", "<", " {"].iter().any(|end| code.contains(&format!(" {claim}{end}"))),
            "{claim}"
        );
    }
}
