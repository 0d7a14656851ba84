//! The sync audit against offsets planted in films of real games.

use anyhow::{Context, Result};
use playtrace_schemas::{
    MILLISECOND_NS,
    corpus::Manifest,
    recording::{self, Event, EventReader, EventWriter, What},
};
use playtrace_testbed::{Film, copy_folder};

use crate::curating::curate;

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
    copy_folder(&film.recording(), &copy)?;
    let mut events: Vec<Event> = EventReader::open(&copy)?.collect::<Result<_>>()?;
    for event in &mut events {
        if matches!(event.what, What::Motion { .. } | What::Key { .. } | What::Button { .. }) {
            event.t_ns -= planted_ms * MILLISECOND_NS;
        }
    }
    events.sort_by_key(|event| event.t_ns);
    recording::event_files(&copy)?.into_iter().try_for_each(fs_err::remove_file)?;
    let mut log = EventWriter::create(&recording::event_file(&copy, 0))?;
    events.iter().for_each(|event| log.push(event));
    log.finish()?;
    curate(&copy, &corpus, "")?;
    let audit = Manifest::open(&corpus)?.recordings[0].sync;
    Ok(audit
        .with_context(|| format!("{} gave no estimate at {planted_ms} ms", film.name()))?
        .lag_ms)
}
