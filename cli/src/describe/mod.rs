//! The text that commands print about a recording, a corpus or a run.

pub mod changes;
pub mod corpus;
pub mod marks;
pub mod screens;

use indicatif::DecimalBytes;
use playtrace_cli::output::{Facts, duration};
use playtrace_schemas::summary::{EventCounts, RecordingSummary, RunSummary, Summary};

pub fn summary(summary: &Summary) -> String {
    match summary {
        Summary::Recording(summary) => recording(summary),
        Summary::Corpus(summary) => corpus::summary(summary),
        Summary::Run(summary) => run(summary),
    }
}

fn recording(summary: &RecordingSummary) -> String {
    let RecordingSummary { manifest, counts, .. } = summary;
    let mut facts = Facts::default();
    facts.add("recording", &manifest.id).add("game", &manifest.game);
    for (label, value) in [
        ("tester", &manifest.tester),
        ("task", &manifest.task),
        ("consent", &manifest.consent_version),
    ] {
        if let Some(value) = value {
            facts.add(label, value);
        }
    }
    let length = duration(summary.seconds);
    let recorded = duration(summary.recorded_seconds);
    let ending = if summary.finished { "" } else { "; cut off, or still recording" };
    facts.add("length", format_args!("{length}, of which {recorded} were recorded{ending}"));
    if summary.stalled_seconds > 0.0 {
        let stalled = duration(summary.stalled_seconds);
        facts.add("stalled", format_args!("for {stalled}, in which no frame was captured"));
    }
    if let Some(size) = manifest.size.or(summary.window) {
        facts.add(
            "video",
            format_args!("{size} at {} fps, {}", manifest.fps, DecimalBytes(summary.video_bytes)),
        );
    }
    if manifest.audio {
        facts.add("audio", DecimalBytes(summary.audio_bytes));
    }
    for (label, count) in [
        ("marks", counts.marks),
        ("discards", counts.discards),
        ("pad presses", counts.pad_presses),
    ] {
        if count > 0 {
            facts.add(label, count);
        }
    }
    let EventCounts {
        frames_kept: kept, frames_unchanged: unchanged, frames_dropped: dropped, ..
    } = counts;
    facts
        .add("frames", format_args!("{kept} kept, {unchanged} unchanged, {dropped} dropped"))
        .add(
            "presses",
            format_args!("{} keys, {} mouse buttons", counts.key_presses, counts.button_presses),
        )
        .add(
            "motion",
            format_args!(
                "{} events, totalling {:.0} counts right and {:.0} down",
                counts.motion_events, counts.mouse_dx, counts.mouse_dy
            ),
        )
        .text()
}

fn run(RunSummary { header, first_metrics, last_metrics }: &RunSummary) -> String {
    let update = last_metrics.as_ref().map_or(0, |metrics| metrics.step);
    Facts::default()
        .add(
            "run",
            format_args!("{}, preset {}, seed {}", header.model, header.preset, header.seed),
        )
        .add("corpora", header.corpora.join(", "))
        .add("update", format_args!("{update} of {}", header.steps))
        .add_losses(first_metrics, last_metrics)
        .text()
}
