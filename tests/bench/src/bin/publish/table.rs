//! The results as Markdown: one table for each set of contenders that meet.

use crate::results::{OURS, Row, Scenario, figure};

pub fn render(scenarios: &[Scenario]) -> String {
    let mut tables = Vec::<(Vec<&str>, Vec<&Scenario>)>::new();
    for scenario in scenarios {
        let peers: Vec<_> = peers(scenario).map(|row| row.contender.as_str()).collect();
        let meets =
            |columns: &[&str]| peers.is_empty() || peers.iter().any(|p| columns.contains(p));
        let index = tables.iter().position(|(columns, _)| meets(columns));
        let index = index.unwrap_or_else(|| {
            tables.push((Vec::new(), Vec::new()));
            tables.len() - 1
        });
        let (columns, members) = &mut tables[index];
        for peer in peers {
            if !columns.contains(&peer) {
                columns.push(peer);
            }
        }
        members.push(scenario);
    }
    let tables = tables.iter().map(|(peers, members)| table(peers, members));
    tables.collect::<Vec<_>>().join("\n")
}

fn peers(scenario: &Scenario) -> impl Iterator<Item = &Row> {
    scenario.rows.iter().filter(|row| row.contender != OURS)
}

fn table(peer_names: &[&str], scenarios: &[&Scenario]) -> String {
    let columns = [&[OURS], peer_names].concat();
    let mut text = format!("| scenario | {} | lead |\n", columns.join(" | "));
    text += &format!("|---|{}\n", "--:|".repeat(columns.len() + 1));
    for scenario in scenarios {
        let median = |name| {
            let row = scenario.rows.iter().find(|row| row.contender == name);
            row.map(|row| row.median)
        };
        let best_peer = peers(scenario).map(|row| row.median).reduce(f64::min);
        text += &format!("| `{}` |", scenario.name);
        for &column in &columns {
            text += &match median(column) {
                Some(nanos) if best_peer.is_some() && is_best(scenario, nanos) => {
                    format!(" **{}** |", figure(nanos))
                }
                Some(nanos) => format!(" {} |", figure(nanos)),
                None => " |".to_owned(),
            };
        }
        text += &match (best_peer, median(OURS)) {
            (Some(peer), Some(ours)) if ours > 0.0 => format!(" {:.2}x |\n", peer / ours),
            _ => " |\n".to_owned(),
        };
    }
    text
}

fn is_best(scenario: &Scenario, nanos: f64) -> bool {
    scenario.rows.iter().all(|row| nanos <= row.median)
}
