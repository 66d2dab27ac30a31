//! Turns `performance.tsv` into `performance.svg` and the table in `performance.md`.

mod chart;
mod results;
mod table;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

const TABLE_START: &str = "<!-- results -->\n";
const TABLE_END: &str = "<!-- /results -->";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).map(PathBuf::from).collect();
    let [directory] = arguments.as_slice() else {
        eprintln!("Usage: publish DIRECTORY");
        return ExitCode::from(2);
    };
    match publish(&directory.join("performance")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("publish: {error}");
            ExitCode::FAILURE
        }
    }
}

fn publish(stem: &Path) -> Result<(), String> {
    let [tsv, page, svg] = ["tsv", "md", "svg"].map(|extension| stem.with_extension(extension));
    let about = |path: &Path, problem: &dyn ToString| {
        format!("{}: {}", path.display(), problem.to_string())
    };
    let read = |path| fs::read_to_string(path).map_err(|error| about(path, &error));
    let write = |path, text| fs::write(path, text).map_err(|error| about(path, &error));

    let scenarios = results::parse(&read(&tsv)?).map_err(|error| about(&tsv, &error))?;
    let text = read(&page)?;
    let (before, (_, after)) = text
        .split_once(TABLE_START)
        .and_then(|(before, rest)| Some((before, rest.split_once(TABLE_END)?)))
        .ok_or_else(|| about(&page, &"the markers around the table are missing"))?;
    let table = table::render(&scenarios);
    write(&page, [before, TABLE_START, &table, TABLE_END, after].concat())?;
    write(&svg, chart::render(&scenarios))
}
