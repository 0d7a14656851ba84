//! Finds the moments that look like a picture.
//!
//! A small panel is outweighed by the world around it, so a plain comparison prefers the same place
//! to the same screen. The corpus itself tells the two apart: around a good match, the panel is
//! what appears and goes again. A second comparison gives those parts of the picture more weight,
//! as relevance feedback does with the words of a query.

use std::array::from_fn;

use anyhow::{Context, Result, ensure};
use playtrace_schemas::corpus::{Entry, Manifest};

use super::{
    descriptor::{BYTES, CompactDescriptor, Template},
    gallery::Gallery,
    query::Hit,
    scope::Scope,
    spans,
};
use crate::{episodes, ids, sources::NATIVE};

/// Within one hit, the similarity falls by no more than this: in a plain comparison, and in the
/// second.
pub const PLAIN_MARGIN: f32 = 0.08;
const FOCUSED_MARGIN: f32 = 0.15;
/// The weights come from this many of the best matches.
const EXAMPLES: usize = 6;
/// A part of the picture that never stands out keeps this importance.
const BASE_IMPORTANCE: f32 = 0.03;
/// A match is compared with the pictures this many steps beyond its span, past any quick fade.
const CONTRAST_STEPS: u32 = 3;

/// One way in which the picture that is looked for may appear in the corpus.
pub struct Framing {
    /// A framing that is only a guess has less than 1.
    pub weight: f32,
    /// The picture under the colour matrices BT.709 and BT.601.
    pub templates: [Template; 2],
}

impl Framing {
    /// Returns the better template, with its score. Only the colour matrix of playtrace's own
    /// recordings is known without their video, so others are tried with both.
    fn compare(&self, is_native: bool, frame: &CompactDescriptor) -> (&Template, f32) {
        let [bt709, bt601] = &self.templates;
        let first = bt709.similarity(frame);
        let second = if is_native { 0.0 } else { bt601.similarity(frame) };
        (if second > first { bt601 } else { bt709 }, self.weight * first.max(second))
    }
}

pub fn search(scope: &Scope, framings: &[Framing]) -> Result<Vec<Hit>> {
    let gallery = Gallery::load(scope, |entry| scorer(framings, entry))?;
    let focused = focus(framings, &gallery);
    gallery.hits(scope, |entry| scorer(&focused, entry), FOCUSED_MARGIN)
}

fn scorer<'a>(
    framings: &'a [Framing],
    entry: &Entry,
) -> impl Fn(&CompactDescriptor) -> f32 + use<'a> {
    let is_native = entry.source_format == NATIVE;
    move |frame| framings.iter().map(|own| own.compare(is_native, frame).1).fold(0.0, f32::max)
}

/// Returns the framings that fit the best matches, weighted towards whatever matches better in
/// those than just before and after them.
fn focus(framings: &[Framing], gallery: &Gallery) -> Vec<Framing> {
    let mut examples = Vec::new();
    for (entry, frames) in gallery.best_recordings() {
        let scored = spans::score_all(frames, scorer(framings, entry));
        let shown_at = |row: u32| {
            &frames[frames.partition_point(|own| own.start <= row).saturating_sub(1)].descriptor
        };
        for (peak, around) in spans::peaks(&scored, PLAIN_MARGIN).into_iter().take(EXAMPLES) {
            let before = frames[around.start].start.saturating_sub(CONTRAST_STEPS);
            let after = frames.get(around.end).map_or(u32::MAX, |next| next.start + CONTRAST_STEPS);
            examples.push((peak.score, entry, [peak.row, before, after].map(shown_at)));
        }
    }
    examples.sort_by(|a, b| b.0.total_cmp(&a.0));
    examples.truncate(EXAMPLES);

    let mut importance = [BASE_IMPORTANCE; BYTES];
    let mut fits = vec![examples.is_empty(); framings.len()];
    for (_, entry, pictures) in &examples {
        let compared =
            framings.iter().map(|own| own.compare(entry.source_format == NATIVE, pictures[0]));
        let best = compared.enumerate().max_by(|(_, a), (_, b)| a.1.total_cmp(&b.1));
        let Some((framing, (template, _))) = best else { continue };
        fits[framing] = true;
        let [own, before, after] = pictures.map(|picture| template.matches(picture));
        let contrast = |at: usize| (own[at] - (before[at] + after[at]) / 2.0).max(0.0);
        importance = from_fn(|at| importance[at] + contrast(at) / examples.len() as f32);
    }
    let focused = |(Framing { weight, templates }, _): (&Framing, bool)| Framing {
        weight: *weight,
        templates: templates.each_ref().map(|template| template.focused(&importance)),
    };
    framings.iter().zip(fits).filter(|(_, fits)| *fits).map(focused).collect()
}

/// Finds the recording that has an episode, and returns it with the episode's whole id.
pub fn find_episode(manifest: &Manifest, given: &str) -> Result<(Entry, String)> {
    let found = ids::find_episode(&manifest.recordings, given)?;
    found.map(|(entry, id)| (entry.clone(), id)).with_context(|| {
        format!("there is no episode {given}; `playtrace list CORPUS episodes` gives their ids")
    })
}

/// Returns the picture of one step, or the last before it that is described.
pub fn framing_of(scope: &Scope, entry: &Entry, episode_id: &str, step: u32) -> Result<Framing> {
    let mut episodes = episodes::read_with_rows(scope.location, entry)?.into_iter();
    let found = episodes.find(|(episode, _)| episode.episode_id == episode_id);
    let (episode, rows) = found.with_context(|| format!("there is no episode {episode_id}"))?;
    ensure!(
        step < episode.steps,
        "{episode_id} has no step {step}; give a step from 0 to {}",
        episode.steps.saturating_sub(1)
    );
    let no_picture = || format!("{episode_id} has no pictures; choose a step of another recording");
    ensure!(entry.video.is_some(), no_picture());
    let frames = scope.all_frames(entry)?;
    let frame = frames.iter().rfind(|frame| frame.row <= rows.start + step);
    let descriptor = frame.with_context(no_picture)?.descriptor;
    Ok(Framing { weight: 1.0, templates: [descriptor; 2].map(Template::new) })
}
