//! The sync audit against offsets planted in films of real games.

use anyhow::{Context, Result};
use playtrace_schemas::corpus::Manifest;
use playtrace_testbed::Film;

use crate::{
    curating::curate,
    planted::{advance_input, copy_with_events},
};

const PLANTED_MS: [i64; 8] = [-300, -215, -120, -35, 60, 145, 230, 300];

pub fn run(films: &[Film]) -> Result<()> {
    println!("own lag, then the error for each offset in {PLANTED_MS:?} ms");
    for film in films {
        let own = lag_ms(film, 0)?.with_context(|| format!("{} gave no estimate", film.name()))?;
        let error = |&planted: &i64| {
            let error_ms = lag_ms(film, planted)?.map(|lag_ms| lag_ms - own - planted as f64);
            Ok(error_ms.map_or("none".into(), |error_ms| error_ms.to_string()))
        };
        let errors = PLANTED_MS.iter().map(error).collect::<Result<Vec<String>>>()?;
        println!("  {:16} {own:4} [{}]", film.name(), errors.join(", "));
    }
    Ok(())
}

/// As measured, once the film's input is logged so much earlier.
fn lag_ms(film: &Film, planted_ms: i64) -> Result<Option<f64>> {
    let scratch = tempfile::tempdir()?;
    let [copy, corpus] = ["recording", "corpus"].map(|name| scratch.path().join(name));
    copy_with_events(film, &copy, |events| advance_input(events, planted_ms))?;
    curate(&copy, &corpus, "")?;
    Ok(Manifest::open(&corpus)?.recordings[0].sync.map(|audit| audit.lag_ms))
}
