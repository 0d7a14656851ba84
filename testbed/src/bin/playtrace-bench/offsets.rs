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
        let own = lag_ms(film, 0)?;
        let errors =
            PLANTED_MS.iter().map(|&planted| Ok(lag_ms(film, planted)? - own - planted as f64));
        println!("  {:16} {own:4} {:?}", film.name(), errors.collect::<Result<Vec<_>>>()?);
    }
    Ok(())
}

/// As measured, once the film's input is logged so much earlier.
fn lag_ms(film: &Film, planted_ms: i64) -> Result<f64> {
    let scratch = tempfile::tempdir()?;
    let [copy, corpus] = ["recording", "corpus"].map(|name| scratch.path().join(name));
    copy_with_events(film, &copy, |events| advance_input(events, planted_ms))?;
    curate(&copy, &corpus, "")?;
    let audit = Manifest::open(&corpus)?.recordings[0].sync;
    Ok(audit
        .with_context(|| format!("{} gave no estimate at {planted_ms} ms", film.name()))?
        .lag_ms)
}
