//! The plot of growth, as SVG: a grid of small line charts whose axes all start at zero, so that linear
//! growth is a straight line.

use std::fmt::Write;

const WIDTH: f64 = 400.0;
const HEIGHT: f64 = 250.0;
const LEFT: f64 = 55.0;
const RIGHT: f64 = 30.0;
const TOP: f64 = 40.0;
const BOTTOM: f64 = 45.0;
const COLOURS: [&str; 2] = ["#0969da", "#8c959f"];

pub struct Chart {
    pub title: &'static str,
    /// What the horizontal axis counts.
    pub counted: &'static str,
    pub lines: Vec<(&'static str, Vec<(usize, f64)>)>,
}

pub fn svg(charts: &[Chart]) -> String {
    let (width, height) = (2.0 * WIDTH, charts.len().div_ceil(2) as f64 * HEIGHT);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' font-family='sans-serif' \
         font-size='12'>\n<rect width='100%' height='100%' fill='white'/>\n"
    );
    for (place, chart) in charts.iter().enumerate() {
        let (x, y) = ((place % 2) as f64 * WIDTH, (place / 2) as f64 * HEIGHT);
        svg += &format!("<g transform='translate({x} {y})'>\n{}</g>\n", chart.draw().unwrap());
    }
    svg + "</svg>\n"
}

impl Chart {
    fn draw(&self) -> Result<String, std::fmt::Error> {
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let widest = points().map(|(count, _)| *count).max().unwrap_or(1) as f64;
        let step = round_step(points().map(|(_, value)| *value).fold(0.0, f64::max) / 4.0);
        let x = |count: usize| LEFT + count as f64 / widest * (WIDTH - LEFT - RIGHT);
        let y = |value: f64| HEIGHT - BOTTOM - value / (4.0 * step) * (HEIGHT - TOP - BOTTOM);

        let mut out = format!("<text x='{LEFT}' y='22' font-weight='bold'>{}</text>\n", self.title);
        for value in (0..=4).map(|tick| f64::from(tick) * step) {
            let (y, shown) = (y(value), value as f32);
            writeln!(out, "<path d='M{LEFT} {y:.1}H{}' stroke='#d8dee4'/>", WIDTH - RIGHT)?;
            writeln!(out, "<text x='{}' y='{:.1}' text-anchor='end'>{shown}</text>", LEFT - 6.0, y + 4.0)?;
        }
        let centred = |x: f64, below: f64, text: &dyn std::fmt::Display| {
            format!("<text x='{x:.1}' y='{}' text-anchor='middle'>{text}</text>\n", HEIGHT - BOTTOM + below)
        };
        for (count, _) in self.lines.iter().take(1).flat_map(|(_, points)| points) {
            out += &centred(x(*count), 16.0, count);
        }
        out += &centred((LEFT + WIDTH - RIGHT) / 2.0, 34.0, &self.counted);
        for (place, ((name, points), colour)) in self.lines.iter().zip(COLOURS).enumerate() {
            let mut path = String::new();
            for &(count, value) in points {
                write!(path, "{:.1},{:.1} ", x(count), y(value))?;
                writeln!(out, "<circle cx='{:.1}' cy='{:.1}' r='3' fill='{colour}'/>", x(count), y(value))?;
            }
            writeln!(
                out,
                "<polyline points='{}' fill='none' stroke='{colour}' stroke-width='2'/>",
                path.trim()
            )?;
            let legend = TOP + 16.0 * (place + 1) as f64;
            writeln!(out, "<text x='{}' y='{legend}' fill='{colour}'>{name}</text>", LEFT + 8.0)?;
        }
        Ok(out)
    }
}

/// The smallest round number that is at least `least`.
fn round_step(least: f64) -> f64 {
    let magnitude = 10f64.powf(least.log10().floor());
    let steps = [1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 8.0].map(|digits| digits * magnitude);
    steps.into_iter().find(|step| *step >= least).unwrap_or(10.0 * magnitude)
}
