//! Measures the curator's labels on films: modes against the truth, and false alarms of flags.

use std::{
    mem::discriminant,
    path::{Path, PathBuf},
};

use anyhow::Result;
use playtrace_schemas::{
    SECOND_NS,
    corpus::flag,
    document::Document,
    recording::{self, Event, EventKind, EventReader, FrameStatus, Manifest},
};
use playtrace_testbed::{Film, Score, write_events};

use super::planted::{self, UNKNOWN_GAME, curate_as_unknown};
use crate::support::playtrace_executable;

/// The sync audit has least to go on in a short recording, so each film is also cut into pieces.
const PIECE_SECONDS: [i64; 3] = [5, 10, 20];

pub fn modes(films: &[Film]) -> Result<()> {
    let playtrace = playtrace_executable()?;
    for (heading, game) in [("as an unknown game", Some(UNKNOWN_GAME)), ("as recorded", None)] {
        println!("{heading}:");
        let mut total = Score::default();
        for film in films {
            let score = film.score(&playtrace, game)?;
            println!("  {:16} {score}", film.name());
            total += score;
        }
        println!("  {:16} {total}", "all");
    }
    Ok(())
}

pub fn flags(films: &[Film]) -> Result<()> {
    for film in films {
        println!("{}:", film.name());
        println!("  {:16} {}", "whole", count_flags(&[film.recording()])?);
        for seconds in PIECE_SECONDS {
            let scratch = tempfile::tempdir()?;
            let pieces = cut_into_pieces(&film.recording(), seconds * SECOND_NS, scratch.path())?;
            println!("  {:16} {}", format!("in {seconds} s pieces"), count_flags(&pieces)?);
        }
        println!("  {:16} {}", "planted, found", planted::shares_found(film)?);
    }
    Ok(())
}

fn count_flags(recordings: &[PathBuf]) -> Result<String> {
    let corpus = curate_as_unknown(recordings)?;
    let entries = corpus.manifest.recordings.iter();
    let typed: i64 =
        entries.map(|entry| entry.left_out_ns("typing") / entry.rate.start_ns(1)).sum();
    let flagged = flag::KNOWN_WRONG.map(|name| {
        format!("{name} {}", corpus.steps.iter().filter(|step| step.has_flag(name)).count())
    });
    let steps = corpus.steps.len() as i64 + typed;
    Ok(format!("{steps} steps: typing {typed}, {}", flagged.join(", ")))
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
        let inside: Vec<_> = events.iter().filter(|event| span.contains(&event.t_ns)).collect();
        if !inside.iter().any(|event| event.kind == EventKind::Frame(FrameStatus::Kept)) {
            continue;
        }
        let folder = out.join(number.to_string());
        let id = format!("piece-{number}");
        recording::create(&folder, &Manifest { id, ..manifest.clone() })?;
        for (index, segment) in recording::video_segments(recording)?.iter().enumerate() {
            fs_err::copy(segment, recording::video_segment(&folder, index))?;
        }
        // A piece starts with the latest of each kind of event that sets a lasting state.
        let mut piece = vec![Event::at(start_ns, EventKind::Focus(true))];
        for Event { kind, .. } in events.iter().filter(|event| event.t_ns < start_ns) {
            if let EventKind::Geometry { .. } | EventKind::Cursor(_) | EventKind::Confined(_) = kind
            {
                piece.retain(|old| discriminant(&old.kind) != discriminant(kind));
                piece.push(Event::at(start_ns, kind.clone()));
            }
        }
        piece.extend(inside.into_iter().cloned());
        piece.push(Event::at(span.end, EventKind::Stop));
        write_events(&folder, &piece)?;
        pieces.push(folder);
    }
    Ok(pieces)
}
