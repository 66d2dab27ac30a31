//! The results as Markdown: one table for each set of contenders that meet.

use crate::results::{OURS, Row, Scenario, figure};

pub fn render(scenarios: &[Scenario]) -> String {
    // A table takes its columns from a field: a scenario whose contenders no larger one includes.
    // Merging all the scenarios that share a peer would give one table of mostly blanks.
    let is_widest = |s: &&Scenario| {
        scenarios.iter().all(|other| other.rows.len() <= s.rows.len() || !fits(s, other))
    };
    let mut tables = Vec::<(&Scenario, Vec<&Scenario>)>::new();
    for field in scenarios.iter().filter(is_widest) {
        if !tables.iter().any(|(known, _)| fits(field, known)) {
            tables.push((field, Vec::new()));
        }
    }

    let mut current = 0;
    for scenario in scenarios {
        // Neighbours are related, so a row stays with the one before it if it can.
        if !fits(scenario, tables[current].0) {
            let first = tables.iter().position(|(field, _)| fits(scenario, field));
            current = first.expect("every scenario fits a widest one");
        }
        tables[current].1.push(scenario);
    }
    let tables = tables.iter().map(|(field, members)| table(field, members));
    tables.collect::<Vec<_>>().join("\n")
}

/// Whether all of a scenario's contenders take part in `field`.
fn fits(scenario: &Scenario, field: &Scenario) -> bool {
    scenario.rows.iter().all(|row| median(field, &row.contender).is_some())
}

fn median(scenario: &Scenario, contender: &str) -> Option<f64> {
    scenario.rows.iter().find(|row| row.contender == contender).map(|row| row.median)
}

fn peers(scenario: &Scenario) -> impl Iterator<Item = &Row> {
    scenario.rows.iter().filter(|row| row.contender != OURS)
}

fn table(field: &Scenario, scenarios: &[&Scenario]) -> String {
    let ours = median(field, OURS).map(|_| OURS);
    let peer_names = peers(field).map(|row| row.contender.as_str());
    let columns: Vec<_> = ours.into_iter().chain(peer_names).collect();
    let headings = [&columns, ours.map(|_| "lead").as_slice()].concat();
    let mut text = format!("| scenario | {} |\n", headings.join(" | "));
    text += &format!("|---|{}\n", "--:|".repeat(headings.len()));
    for scenario in scenarios {
        text += &format!("| `{}` |", scenario.name);
        for &column in &columns {
            text += &match median(scenario, column) {
                Some(nanos) if wins(scenario, nanos) => format!(" **{}** |", figure(nanos)),
                Some(nanos) => format!(" {} |", figure(nanos)),
                None => " |".to_owned(),
            };
        }
        let best_peer = peers(scenario).map(|row| row.median).reduce(f64::min);
        text += &match (best_peer, median(scenario, OURS)) {
            (Some(peer), Some(ours)) if ours > 0.0 => format!(" {:.2}x |\n", peer / ours),
            _ if ours.is_some() => " |\n".to_owned(),
            _ => "\n".to_owned(),
        };
    }
    text
}

fn wins(scenario: &Scenario, nanos: f64) -> bool {
    scenario.rows.len() > 1 && scenario.rows.iter().all(|row| nanos <= row.median)
}
