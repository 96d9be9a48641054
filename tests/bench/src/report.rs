//! Medians, the table and the chart.

use std::fmt::{self, Write};

const RUNS: usize = 5;

#[derive(Clone, Copy)]
pub struct Figure {
    pub median: f64,
    least: f64,
    pub most: f64,
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, least, most } = self;
        let digits = if [median, least, most].iter().all(|value| value.fract() == 0.0) || *median >= 100.0 {
            0
        } else if *median >= 10.0 {
            1
        } else {
            2
        };
        write!(f, "{median:.digits$} ({least:.digits$}–{most:.digits$})")
    }
}

/// Repeats a run that gives several measures.
pub async fn repeat<const N: usize>(mut run: impl AsyncFnMut() -> [f64; N]) -> [Figure; N] {
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        runs.push(run().await);
    }
    figures(&runs)
}

/// Like [`repeat`] for each of several programs, which take turns.
pub async fn repeat_in_turns<T: Copy, const PROGRAMS: usize, const N: usize>(
    programs: [T; PROGRAMS],
    mut run: impl AsyncFnMut(T) -> [f64; N],
) -> [[Figure; N]; PROGRAMS] {
    let mut runs = programs.map(|_| Vec::new());
    for _ in 0..RUNS {
        for (program, its_runs) in programs.into_iter().zip(&mut runs) {
            its_runs.push(run(program).await);
        }
    }
    runs.map(|its_runs| figures(&its_runs))
}

fn figures<const N: usize>(runs: &[[f64; N]]) -> [Figure; N] {
    std::array::from_fn(|measure| {
        let mut values: Vec<_> = runs.iter().map(|run| run[measure]).collect();
        values.sort_by(f64::total_cmp);
        Figure { median: values[RUNS / 2], least: values[0], most: values[RUNS - 1] }
    })
}

/// A Markdown table of results, printed a row at a time.
pub struct Table {
    case: String,
}

impl Table {
    pub fn start() -> Self {
        println!("| Case | Measure | Median (range) | Bar | Met |\n| --- | --- | --- | --- | --- |");
        Self { case: String::new() }
    }

    pub fn case(&mut self, title: &str) {
        self.case = title.into();
    }

    pub fn row(&mut self, measure: &str, figure: impl fmt::Display) {
        self.print(measure, figure, "", "");
    }

    pub fn at_most(&mut self, measure: &str, figure: Figure, limit: f64, bar: &str) {
        self.print(measure, figure, &format!("≤ {bar}"), verdict(figure.median <= limit));
    }

    pub fn at_least(&mut self, measure: &str, figure: Figure, limit: f64) {
        self.print(measure, figure, &format!("≥ {limit}"), verdict(figure.median >= limit));
    }

    fn print(&mut self, measure: &str, figure: impl fmt::Display, bar: &str, met: &str) {
        println!("| {} | {measure} | {figure} | {bar} | {met} |", std::mem::take(&mut self.case));
    }
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "yes" } else { "**no**" }
}

/// Draws an SVG of bar charts side by side. Each panel has a title, and one figure for each of `names`.
pub fn chart(names: &[&str], panels: &[(&str, Vec<Figure>)]) -> String {
    let (width, height) = (170 + 300 * panels.len(), 45 + 28 * names.len());
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
"#
    );
    for (panel, (title, figures)) in panels.iter().enumerate() {
        let (left, longest) = (170 + 300 * panel, figures.iter().map(|figure| figure.median).fold(0.0, f64::max));
        writeln!(svg, r#"<text x="{left}" y="22" font-weight="bold">{title}</text>"#).unwrap();
        for (row, (name, figure)) in names.iter().zip(figures).enumerate() {
            let (top, length) = (36 + 28 * row, 220.0 * figure.median / longest);
            let (colour, label) =
                (if name.starts_with("watchpost") { "#1f6feb" } else { "#8c959f" }, figure.to_string());
            let (line, label) = (top + 15, label.split(' ').next().unwrap());
            if panel == 0 {
                writeln!(svg, r#"<text x="10" y="{line}">{name}</text>"#).unwrap();
            }
            writeln!(svg, r#"<rect x="{left}" y="{top}" width="{length:.0}" height="20" fill="{colour}"/>"#).unwrap();
            writeln!(svg, r#"<text x="{:.0}" y="{line}">{label}</text>"#, left as f64 + length + 6.0).unwrap();
        }
    }
    svg + "</svg>\n"
}
