//! The benchmark's TSV, read back.

/// The contender that the others are compared with.
pub const OURS: &str = "postlude";

pub struct Scenario {
    pub name: String,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub contender: String,
    pub median: f64,
    pub min: f64,
    pub max: f64,
}

pub fn parse(tsv: &str) -> Result<Vec<Scenario>, String> {
    let mut scenarios = Vec::<Scenario>::new();
    for (number, line) in (1..).zip(tsv.lines()) {
        let (name, row) = parse_line(line).ok_or(format!("line {number} is not a result"))?;
        match scenarios.iter_mut().find(|scenario| scenario.name == name) {
            Some(scenario) if scenario.rows.iter().any(|r| r.contender == row.contender) => {
                return Err(format!("line {number} repeats a result"));
            }
            Some(scenario) => scenario.rows.push(row),
            None => scenarios.push(Scenario { name, rows: vec![row] }),
        }
    }
    if scenarios.is_empty() {
        return Err("there are no results".to_owned());
    }
    Ok(scenarios)
}

fn parse_line(line: &str) -> Option<(String, Row)> {
    let fields: Vec<_> = line.split('\t').collect();
    let [scenario, contender, median, min, max] = fields.try_into().ok()?;
    // Names go into Markdown and XML as they are, so they may hold no markup.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-';
    let name = |text: &str| text.chars().all(is_plain).then(|| text.to_owned());
    let time = |text: &str| text.parse().ok().filter(|t| (0.0..f64::MAX).contains(t));
    let row = Row {
        contender: name(contender)?,
        median: time(median)?,
        min: time(min)?,
        max: time(max)?,
    };
    Some((name(scenario)?, row))
}

/// Nanoseconds, with a decimal only where it matters and with commas between thousands.
pub fn figure(nanos: f64) -> String {
    if nanos > 0.0 && nanos < 99.95 {
        return format!("{nanos:.1}");
    }
    let mut digits = format!("{nanos:.0}");
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}
