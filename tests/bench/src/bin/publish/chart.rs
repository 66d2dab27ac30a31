//! The results as an SVG: a panel of bars for each scenario, each on a linear scale of its own.

use crate::results::{OURS, Scenario, figure};

const COLUMNS: usize = 3;
const MARGIN: usize = 16;
const HEADER: usize = 56;
const PANEL_WIDTH: usize = 290;
const LINE: usize = 16;
const LABEL_WIDTH: usize = 70;
const BAR_WIDTH: f64 = 140.0;

const STYLE: &str = "text{font:11px sans-serif;fill:#24292f}.title{font-weight:bold;font-size:13px}\
    .name{text-anchor:end}.peer{fill:#b6bec8}.ours{fill:#0b6bcb}line{stroke:#24292f}";

pub fn render(scenarios: &[Scenario]) -> String {
    // A lone bar compares nothing, and neither do bars that are all zero.
    let compares = |s: &&Scenario| s.rows.len() > 1 && s.rows.iter().any(|row| row.median > 0.0);
    let shown: Vec<_> = scenarios.iter().filter(compares).collect();

    let mut panels = String::new();
    let mut top = HEADER;
    for band in shown.chunks(COLUMNS) {
        for (column, scenario) in band.iter().enumerate() {
            let left = MARGIN + column * PANEL_WIDTH;
            let body = panel(scenario);
            panels += &format!("<g transform='translate({left} {top})'>\n{body}</g>\n");
        }
        let bars = band.iter().map(|scenario| scenario.rows.len()).max();
        top += (bars.unwrap_or(0) + 2) * LINE + LINE / 2;
    }

    let width = 2 * MARGIN + COLUMNS * PANEL_WIDTH;
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {top}' width='{width}'>\n\
         <style>{STYLE}</style>\n\
         <rect width='{width}' height='{top}' fill='#fff'/>\n\
         <text class='title' x='{MARGIN}' y='22'>Nanoseconds an operation: shorter is better</text>\n\
         <text x='{MARGIN}' y='38'>A bar is the median, and its line runs from the fastest sample \
         to the slowest, or to the panel's edge. Each panel has its own scale.</text>\n\
         {panels}</svg>\n"
    )
}

fn panel(scenario: &Scenario) -> String {
    let mut rows: Vec<_> = scenario.rows.iter().collect();
    rows.sort_by(|a, b| a.median.total_cmp(&b.median));
    let longest = rows.last().map_or(1.0, |row| row.median);
    let length = |nanos: f64| (nanos / longest).min(1.0) * BAR_WIDTH;
    let x = |nanos| LABEL_WIDTH as f64 + length(nanos);

    let mut text = format!("<text class='title' y='12'>{}</text>\n", scenario.name);
    for (line, row) in (1..).zip(rows) {
        let top = line * LINE + 4;
        let (middle, baseline) = (top + 6, top + 10);
        let class = if row.contender == OURS { "ours" } else { "peer" };
        text += &format!(
            "<text class='name' x='{}' y='{baseline}'>{}</text>\
             <rect class='{class}' x='{LABEL_WIDTH}' y='{top}' width='{:.1}' height='12'/>\
             <line x1='{:.1}' x2='{:.1}' y1='{middle}' y2='{middle}'/>\
             <text x='{:.1}' y='{baseline}'>{}</text>\n",
            LABEL_WIDTH - 6,
            row.contender,
            length(row.median),
            x(row.min),
            x(row.max),
            x(row.max) + 5.0,
            figure(row.median),
        );
    }
    text
}
