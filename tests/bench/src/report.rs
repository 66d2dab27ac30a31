//! Rows as text.

use crate::harness::Row;

pub fn tsv(rows: &[Row]) -> String {
    let line = |row: &Row| {
        format!(
            "{}\t{}\t{:.1}\t{:.1}\t{:.1}\n",
            row.scenario, row.contender, row.median, row.min, row.max
        )
    };
    rows.iter().map(line).collect()
}

/// A table for people, with each median as a multiple of its scenario's best.
pub fn table(rows: &[Row]) -> String {
    let mut text = format!(
        "{:<24}{:<11}{:>11}{:>11}{:>11}{:>9}\n",
        "scenario", "contender", "median ns", "min", "max", "x best"
    );
    for scenario in rows.chunk_by(|a, b| a.scenario == b.scenario) {
        let medians = scenario.iter().map(|row| row.median);
        let best = medians.fold(f64::INFINITY, f64::min);
        text += "\n";
        for row in scenario {
            text += &format!(
                "{:<24}{:<11}{:>11.1}{:>11.1}{:>11.1}",
                row.scenario, row.contender, row.median, row.min, row.max
            );
            if best > 0.0 {
                text += &format!("{:>9.2}", row.median / best);
            }
            text += "\n";
        }
    }
    text
}
