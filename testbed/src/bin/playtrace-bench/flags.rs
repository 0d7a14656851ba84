//! How much of some sound play is flagged as wrong, or taken for typing, and what is found of
//! planted faults.

use std::{
    mem::discriminant,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    SECOND_NS,
    corpus::flag,
    document::Document,
    recording::{self, Event, EventKind, EventReader, EventWriter, FrameStatus, Manifest},
};
use playtrace_testbed::{Corpus, Film};

use crate::{planted, playtrace_executable};

/// The sync audit has least to go on in a short recording, so each film is also cut into pieces.
const PIECE_SECONDS: [i64; 3] = [5, 10, 20];

pub fn run(films: &[Film]) -> Result<()> {
    for film in films {
        println!("{}:", film.name());
        println!("  {:16} {}", "whole", shares(&[film.recording()])?);
        for seconds in PIECE_SECONDS {
            let scratch = tempfile::tempdir()?;
            let pieces = cut_into_pieces(&film.recording(), seconds * SECOND_NS, scratch.path())?;
            println!("  {:16} {}", format!("in {seconds} s pieces"), shares(&pieces)?);
        }
        println!("  {:16} {}", "planted, found", planted::shares_found(film)?);
    }
    Ok(())
}

/// The tables of the recordings, curated as those of a game with no profile.
pub fn curate_as_unknown(recordings: &[PathBuf]) -> Result<Corpus> {
    let out = tempfile::tempdir()?;
    let mut curate = Command::new(playtrace_executable()?);
    curate.arg("curate").args(recordings).args(["--game", "unknown", "--out"]).arg(out.path());
    let curated = curate.output()?;
    ensure!(curated.status.success(), "{}", String::from_utf8_lossy(&curated.stderr));
    Corpus::read(out.path())
}

fn shares(recordings: &[PathBuf]) -> Result<String> {
    let corpus = curate_as_unknown(recordings)?;
    let entries = &corpus.manifest.recordings;
    let typed: i64 = entries.iter().map(|it| it.left_out_ns("typing") / it.rate.start_ns(1)).sum();
    let flagged = flag::KNOWN_WRONG.map(|name| {
        format!("{name} {}", corpus.steps.iter().filter(|step| step.has_flag(name)).count())
    });
    Ok(format!(
        "{} steps: typing {typed}, {}",
        corpus.steps.len() as i64 + typed,
        flagged.join(", ")
    ))
}

/// Each piece is a recording of its own, with the whole video and a part of the events.
fn cut_into_pieces(recording: &Path, length_ns: i64, out: &Path) -> Result<Vec<PathBuf>> {
    let manifest = Manifest::read(recording)?;
    let events = EventReader::open(recording)?.collect::<Result<Vec<_>>>()?;
    let end_ns = events.iter().map(|event| event.t_ns).max().unwrap_or(manifest.start_ns);
    let mut pieces = Vec::new();
    for number in 0..(end_ns - manifest.start_ns) / length_ns {
        let start_ns = manifest.start_ns + number * length_ns;
        let span = start_ns..start_ns + length_ns;
        if !events
            .iter()
            .any(|it| span.contains(&it.t_ns) && it.kind == EventKind::Frame(FrameStatus::Kept))
        {
            continue;
        }
        let folder = out.join(number.to_string());
        recording::create(
            &folder,
            &Manifest { id: format!("piece-{number}"), ..manifest.clone() },
        )?;
        for (index, segment) in recording::video_segments(recording)?.iter().enumerate() {
            fs_err::copy(segment, recording::video_segment(&folder, index))?;
        }
        let mut log = EventWriter::create(&recording::event_file(&folder, 0))?;
        let mut standing = vec![EventKind::Focus(true)];
        for Event { kind: what, .. } in events.iter().filter(|event| event.t_ns < start_ns) {
            if matches!(
                what,
                EventKind::Geometry { .. } | EventKind::Cursor(_) | EventKind::Confined(_)
            ) {
                standing.retain(|old| discriminant(old) != discriminant(what));
                standing.push(what.clone());
            }
        }
        standing.into_iter().for_each(|what| log.push(&Event::at(start_ns, what)));
        events.iter().filter(|event| span.contains(&event.t_ns)).for_each(|event| log.push(event));
        log.push(&Event::at(span.end, EventKind::Stop));
        log.finish()?;
        pieces.push(folder);
    }
    Ok(pieces)
}
