//! Writes the text that goes beside a clip, to be pasted into a bug report.

use std::{collections::BTreeMap, ops::Range};

use playtrace_schemas::{Rate, Size, corpus::InputSource, seconds};

use super::{controls, excerpt::Excerpt, types::PictureOrigin};
use crate::{lists::clock_time, timeline::MARK};

/// Of more inputs than this, the last are listed, since they are nearest to a mark.
const MAX_LISTED_INPUTS: usize = 200;
const UNKNOWN: &str = "unknown";
const INFERRED: &str = " (inferred)";

pub fn describe(excerpt: &Excerpt, pictures: &str) -> String {
    let Excerpt { entry, episode, clock, .. } = excerpt;
    let subject = excerpt.subject();
    let known = |text: Option<&str>| text.filter(|text| !text.is_empty()).unwrap_or(UNKNOWN).into();
    let in_recording = format!("{} into the recording", clock_time(clock.seconds_at(subject.t_ns)));
    let time = match clock.wall_time_at(subject.t_ns).or(entry.date()) {
        Some(wall_time) => format!("{wall_time}, {in_recording}"),
        None => in_recording,
    };
    let mut facts: Vec<(&str, String)> = vec![
        ("Game", entry.game.clone()),
        ("Build", known(entry.build())),
        ("Tester", known(Some(&entry.tester))),
        ("Time", time),
    ];
    let task = subject.span_task.as_ref().unwrap_or(&episode.task);
    facts.extend((!task.is_empty()).then(|| ("Task", task.clone())));
    facts.extend(notes(excerpt).into_iter().map(|note| ("Note", note.into())));
    facts.extend(excerpt.mark.map(|index| {
        let offset = seconds(excerpt.offset_ns(index));
        ("Mark", format!("{offset:.2} s into the clip, at step {}", subject.step))
    }));
    let steps = format!("steps {}-{}", excerpt.first().step, excerpt.last_step_number());
    facts.push(("Episode", format!("{}, {steps}", episode.episode_id)));
    facts.push(("Source", entry.source.clone()));
    facts.push(("Pictures", pictures.into()));

    let line =
        |(label, value): &(&str, String)| format!("{:10}{}\n", format!("{label}:"), plain(value));
    format!("{}\n{}\n", facts.iter().map(line).collect::<String>(), inputs(excerpt))
}

pub fn describe_pictures(
    origin: PictureOrigin,
    size: Size,
    rate: Rate,
    fallback_reason: Option<&str>,
) -> String {
    let because = fallback_reason.map(|reason| format!(", because {reason}")).unwrap_or_default();
    match origin {
        PictureOrigin::Source => format!("from the source recording, {size} at {rate} fps"),
        PictureOrigin::Corpus => format!("from the corpus's video, at {rate} fps{because}"),
        PictureOrigin::None => format!("none{because}"),
    }
}

/// Returns the note of the clip's mark, or the distinct notes of a span. A neighbouring mark's note
/// is about another bug.
fn notes<'a>(excerpt: &'a Excerpt) -> Vec<&'a str> {
    let is_wanted = |step: u32| excerpt.mark.is_none() || step == excerpt.subject().step;
    let steps = excerpt.shown_steps().filter(|step| is_wanted(step.step));
    let mut notes: Vec<&str> = steps.filter_map(|step| step.note.as_deref()).collect();
    notes.retain(|note| !note.is_empty());
    notes.dedup();
    notes
}

fn inputs(excerpt: &Excerpt) -> String {
    let mut text = String::from("Inputs, in seconds from the clip's start:\n");
    let has = |source| excerpt.shown_steps().any(|step| step.input_source() == source);
    if has(InputSource::Inferred) {
        text += "  A model guessed the inputs marked as inferred from the pictures, and may be wrong.\n";
    }
    let uses = uses(excerpt);
    let unlisted = uses.len().saturating_sub(MAX_LISTED_INPUTS);
    if unlisted > 0 {
        text += &format!("  ({unlisted} earlier inputs are shown only in the video)\n");
    }
    for (steps, label) in &uses[unlisted..] {
        let [from, to] = [steps.start, steps.end].map(|index| seconds(excerpt.offset_ns(index)));
        text += &format!("  {from:6.2} - {to:6.2}  {}\n", plain(label));
    }
    if uses.is_empty() {
        let remark = if has(InputSource::Inferred) { INFERRED } else { "" };
        text += &format!("  No key or button was used{remark}.\n");
    }
    for (source, remark) in [(InputSource::Logged, ""), (InputSource::Inferred, INFERRED)] {
        let steps = excerpt.shown_steps().filter(|step| step.input_source() == source);
        let travel: f64 = steps.map(|step| step.mouse_dx.hypot(step.mouse_dy)).sum();
        if travel > 0.0 {
            text += &format!("  The mouse travelled {travel:.0} counts{remark}.\n");
        }
    }
    text
}

/// Returns each unbroken use of a control with the indices of its steps, in order of its start.
fn uses(excerpt: &Excerpt) -> Vec<(Range<usize>, String)> {
    let mut by_label = BTreeMap::<String, Vec<Range<usize>>>::new();
    for (index, step) in excerpt.steps.iter().enumerate() {
        let Some(step) = step else { continue };
        let mark = step.marks.iter().any(|mark| mark == MARK).then(|| "MARK".into());
        let mut labels = controls::labels(step, &excerpt.entry.pad_slots);
        match step.input_source() {
            InputSource::Logged => {}
            InputSource::Inferred => labels.iter_mut().for_each(|label| *label += INFERRED),
            InputSource::Missing => labels.push("(no input log)".into()),
        }
        for label in labels.into_iter().chain(mark) {
            let spans = by_label.entry(label).or_default();
            match spans.last_mut().filter(|last| last.end >= index) {
                Some(last) => last.end = index + 1,
                None => spans.push(index..index + 1),
            }
        }
    }
    let with_label =
        |(label, spans): (String, Vec<_>)| spans.into_iter().map(move |span| (span, label.clone()));
    let mut uses: Vec<(Range<usize>, String)> = by_label.into_iter().flat_map(with_label).collect();
    uses.sort_by_key(|(span, _)| span.start);
    uses
}

/// Keeps a user's text on its own line, and out of the control of a terminal that prints the file.
fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}
