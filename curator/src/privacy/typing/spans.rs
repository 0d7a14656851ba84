//! Turns scored strokes into the times that are left out. It takes strong evidence to find text,
//! and little to widen it, since a password's first letters may well be a game's keys.

use std::ops::Range;

use playtrace_schemas::{MILLISECOND_NS, SECOND_NS};

use super::{
    keys::Class,
    score::{Score, count_keys},
    strokes::{Stroke, StrokeLog},
};

/// The sum of scores at which a run of strokes is text.
const MIN_TEXT_SCORE: f32 = 6.0;
const MIN_CHARACTERS: usize = 3;
/// Text that Enter does not end needs so many different keys that are rare in the game.
const MIN_RARE_KEYS: usize = 2;
const MIN_RARE_SCORE: f32 = 1.0;
/// A word in a box has so many taps, with so many different letters, or fewer if Enter ends it.
const WORD_TAPS: Range<usize> = 6..24;
const MIN_WORD_LETTERS: usize = 5;
const MIN_SENT_LETTERS: usize = 4;
const PIN_TAPS: Range<usize> = 4..9;
const MIN_PIN_DIGITS: usize = 3;
/// Text is widened by up to so many strokes on each side, across pauses of up to so long.
const MAX_WIDENING: usize = 24;
const MAX_PAUSE_NS: i64 = 15 * SECOND_NS;
/// The margin before the first key, and after the key or click that closes the box.
const MARGIN_BEFORE_NS: i64 = 250 * MILLISECOND_NS;
const MARGIN_AFTER_NS: i64 = SECOND_NS;
/// How long text is taken to stay in a box that nothing closes.
const MAX_LINGER_NS: i64 = 30 * SECOND_NS;

/// Returns the ranges of `strokes` that are text, in order of their starts. They may overlap.
pub fn find_text(strokes: &[Stroke], scores: &[Score]) -> Vec<Range<usize>> {
    let is_text = |run: &Range<usize>| is_text(&strokes[run.clone()], &scores[run.clone()]);
    let runs = best_runs(strokes, scores).into_iter().filter(is_text).chain(filled_boxes(strokes));
    let widen = |run: Range<usize>| {
        let before = widening(&strokes[run.start], strokes[..run.start].iter().rev());
        let after = widening(&strokes[run.end - 1], strokes[run.end..].iter());
        run.start - before..run.end + after
    };
    let mut texts: Vec<_> = runs.map(widen).collect();
    texts.sort_by_key(|text| text.start);
    texts
}

/// Finds the runs whose scores sum to [`MIN_TEXT_SCORE`], each up to its peak (Page's CUSUM test).
fn best_runs(strokes: &[Stroke], scores: &[Score]) -> Vec<Range<usize>> {
    let mut runs = Vec::new();
    let mut start = 0;
    while start < strokes.len() {
        let mut sum = scores[start].key;
        let mut peak = sum;
        let mut peak_end = start + 1;
        let mut end = start + 1;
        while let Some(score) = scores.get(end)
            && sum > 0.0
            && sum + score.link > (peak - MIN_TEXT_SCORE).max(0.0)
            && !matches!(strokes[end - 1].key.class, Class::Enter | Class::Escape)
        {
            sum += score.link + score.key;
            end += 1;
            if sum > peak {
                peak = sum;
                peak_end = end;
            }
        }
        if peak >= MIN_TEXT_SCORE {
            runs.push(start..peak_end);
            end = peak_end;
        }
        start = end;
    }
    runs
}

/// Opening two menus is not text, however rare their keys are, and nor is going through a hotbar.
fn is_text(run: &[Stroke], scores: &[Score]) -> bool {
    let characters = || run.iter().filter(|stroke| stroke.key.is_character());
    let is_sent = run.last().is_some_and(|stroke| stroke.key.class == Class::Enter);
    let is_rare = |(stroke, score): &(&Stroke, &Score)| {
        stroke.key.is_character() && !stroke.key.is_on_hotbar() && score.key >= MIN_RARE_SCORE
    };
    let rare = run.iter().zip(scores).filter(is_rare).map(|(stroke, _)| stroke);
    characters().count() >= MIN_CHARACTERS
        && (is_sent
            || count_keys(characters()) >= MIN_CHARACTERS && count_keys(rare) >= MIN_RARE_KEYS)
}

/// Finds varied taps from a still hand, between two strokes that open and close a box. These are a
/// word or a PIN that has only the game's own keys, and so scores nothing. Two keys in turn are
/// play.
fn filled_boxes(strokes: &[Stroke]) -> Vec<Range<usize>> {
    let edges: Vec<usize> = (0..strokes.len()).filter(|&at| strokes[at].key.ends_text()).collect();
    let is_filled = |inside: &Range<usize>| {
        let taps = &strokes[inside.clone()];
        let is_sent = strokes[inside.end].key.class == Class::Enter;
        let is_typed =
            |tap: &Stroke| !tap.is_held && !matches!(tap.key.class, Class::Caret | Class::Command);
        let goes_on =
            |pair: &[Stroke]| !pair[1].is_busy && pair[1].at_ns - pair[0].at_ns < MAX_PAUSE_NS;
        let different = |class| count_keys(taps.iter().filter(|tap| tap.key.class == class));
        let min_letters = if is_sent { MIN_SENT_LETTERS } else { MIN_WORD_LETTERS };
        let is_word = WORD_TAPS.contains(&taps.len()) && different(Class::Letter) >= min_letters;
        let is_pin = PIN_TAPS.contains(&taps.len())
            && taps.iter().all(|tap| tap.key.class == Class::Digit)
            && different(Class::Digit) >= MIN_PIN_DIGITS;
        (is_word || is_pin)
            && taps.iter().all(is_typed)
            && taps.windows(2).all(goes_on)
            && !taps.windows(4).any(|four| four[0].key == four[2].key && four[1].key == four[3].key)
    };
    edges.windows(2).map(|pair| pair[0] + 1..pair[1]).filter(is_filled).collect()
}

/// Counts the strokes leading away from `edge` that may belong to the same text, or to another
/// field of the same form.
fn widening<'a>(edge: &'a Stroke, outward: impl Iterator<Item = &'a Stroke>) -> usize {
    let mut reached = 0;
    let mut nearer = edge;
    // The characters that must still come in a row before a field counts as one.
    let mut needed = if edge.key.ends_text() { MIN_CHARACTERS } else { 0 };
    for (count, stroke) in (1..=MAX_WIDENING).zip(outward) {
        let pause_ns = stroke.at_ns.abs_diff(nearer.at_ns);
        let is_play = stroke.is_held && stroke.key.class != Class::Command;
        if pause_ns > MAX_PAUSE_NS.unsigned_abs() || is_play || stroke.key.class == Class::Escape {
            break;
        }
        let later = if stroke.at_ns > nearer.at_ns { stroke } else { nearer };
        if stroke.key.ends_text() {
            if needed > 0 && !nearer.key.ends_text() {
                break;
            }
            needed = MIN_CHARACTERS;
        } else if stroke.key.is_character() {
            if needed > 0 && later.is_busy && !nearer.key.ends_text() {
                break;
            }
            needed = needed.saturating_sub(1);
            if needed == 0 {
                reached = count;
            }
        }
        nearer = stroke;
    }
    reached
}

/// Returns the sorted, disjoint recording times in which `texts` were typed or on screen.
pub fn times_on_screen(log: &StrokeLog, texts: &[Range<usize>]) -> Vec<Range<i64>> {
    let strokes = log.strokes();
    let mut spans: Vec<Range<i64>> = Vec::new();
    for text in texts {
        let last = &strokes[text.end - 1];
        let limit_ns = last.at_ns.saturating_add(MAX_LINGER_NS);
        // A character that is held would repeat in a box, so the player is back in the game.
        let shows_box_closed = |stroke: &&Stroke| {
            stroke.key.ends_text() || stroke.is_held && stroke.key.is_character()
        };
        let mut later = strokes[text.end - 1..].iter().take_while(|stroke| stroke.at_ns < limit_ns);
        let closed_ns = later.find(shows_box_closed).map_or(limit_ns, |stroke| stroke.at_ns);
        let start_ns = log.recording_ns(strokes[text.start].at_ns).saturating_sub(MARGIN_BEFORE_NS);
        let end_ns = log.recording_ns(closed_ns).saturating_add(log.step_ns() + MARGIN_AFTER_NS);
        match spans.last_mut() {
            Some(previous) if start_ns <= previous.end => previous.end = previous.end.max(end_ns),
            _ => spans.push(start_ns..end_ns),
        }
    }
    spans
}
