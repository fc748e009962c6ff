//! Draws the benchmarks' last lines, from standard input, as an SVG on standard output.

use std::io;

use anyhow::Result;

const LEFT: f64 = 110.0;
/// The bar of a target that is just met, in pixels. Bars end at 1.6 times that.
const MET: f64 = 280.0;
const ROW: usize = 30;

#[derive(serde::Deserialize)]
struct Outcome {
    name: String,
    ratio: f64,
    bound: String,
    target: f64,
}

fn main() -> Result<()> {
    let lines = io::stdin().lines().collect::<Result<Vec<_>, _>>()?;
    let outcomes: Vec<Outcome> = lines.iter().flat_map(|line| serde_json::from_str(line)).collect();
    let (bottom, target) = (ROW * (outcomes.len() + 1) + 10, LEFT + MET);
    println!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {bottom}" font-family="sans-serif" font-size="14">"#
    );
    println!(r#"<rect width="760" height="{bottom}" fill="white"/>"#);
    for (row, Outcome { name, ratio, bound, target }) in (1..).zip(&outcomes) {
        let margin = if bound == "at least" { ratio / target } else { target / ratio };
        let (width, colour) = (MET * margin.min(1.6), if margin >= 1.0 { "seagreen" } else { "indianred" });
        let (top, line, name) = (row * ROW, row * ROW + 15, name.replace(['<', '&'], ""));
        println!(
            r#"<text x="10" y="{line}">{name}</text><rect x="{LEFT}" y="{top}" width="{width:.0}" height="20" fill="{colour}"/>"#
        );
        println!(
            r#"<text x="575" y="{line}">{ratio:.2} ({} {target})</text>"#,
            bound.replace(['<', '&'], "")
        );
    }
    println!(
        r#"<path d="M{target} 24V{bottom}" stroke="black"/><text x="{target}" y="17" text-anchor="middle">target; further is better</text></svg>"#
    );
    Ok(())
}
