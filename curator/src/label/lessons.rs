//! What people's corrections teach about the rest of a game's footage.
//!
//! An *answer* settles a whole screen. A *lesson* is a picture whose guess a correction overturned.
//! It overturns the same guess on pictures that look alike, and on no others.
//!
//! Both are confined to screens that are known when they are learnt. A correction therefore
//! outdates only the recordings that show those screens.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use playtrace_schemas::{
    Mode, Rate,
    corpus::{Correction, ScreenAnswer},
};

use super::{
    footage::Footage,
    game_model::GameModel,
    guess::{Guess, Verdict},
    play_model::{Embedding, Residual},
    scenes::Entrance,
    segments::Segment,
};
use crate::features::runs::runs;

/// A shorter correction moves a boundary or mends a moment of a fade, and teaches nothing.
const MIN_LESSON_SECONDS: f32 = 0.3;
/// A lesson reaches no further than this. A panel's reaches further, as the world behind it varies.
const MAX_RADIUS: f32 = 0.08;
const MAX_PANEL_RADIUS: f32 = 0.25;
/// It also stays within this share of the distance to the nearest picture known to have the other mode.
const SHARE_OF_CONTRAST: f32 = 0.4;
/// A guess with so many log-odds more support than the overturned one had is a different case.
const CLEARLY_MORE_SUPPORT: f32 = 1.5;
/// A corrected run gives at most this many lessons, which bounds the time of labelling.
const MAX_LESSONS_PER_RUN: usize = 12;
/// Later recordings show a screen in some new ways, so an answer goes this much beyond its reach.
const REACH_MARGIN: f32 = 0.15;

/// This stands for the id of a screen, for the steps that show none.
pub const NO_SCREEN: &str = "";

pub struct Answer {
    /// The segment that it was given for, in the corrected recording.
    segment: usize,
    screen: usize,
    pub mode: Mode,
    pub name: Option<String>,
    reach: f32,
    embedding: Embedding,
}

struct Lesson {
    /// The segment that it was learnt from, in the corrected recording.
    segment: usize,
    /// The screens in which it overturns a guess of the game's sample, or of its own recording.
    screens: BTreeSet<Option<usize>>,
    mode: Mode,
    embedding: Embedding,
    radius: f32,
    max_support: f32,
}

#[derive(Default)]
pub struct Lessons {
    answers: Vec<Answer>,
    lessons: Vec<Lesson>,
    /// The segments in which a correction confirms the guess or a lesson ends, by recording. Where a correction ends,
    /// the mode may really change, so no lesson reaches the rest of such a segment.
    touched: HashSet<(String, usize)>,
}

impl Lessons {
    /// Learns from one recording's corrections, which are in the order in which they were made.
    pub fn learn(
        model: &GameModel,
        footage: &Footage,
        verdict: &Verdict,
        sample: &[(&Footage, &Verdict)],
        corrections: &[Correction],
        rate: Rate,
    ) -> Self {
        let answer = |correction: &Correction| {
            let ScreenAnswer { name, reach } = correction.screen.clone()?;
            // At another rate, the example's own picture may be in no step.
            let is_covered = |step| correction.mode_at(step, rate).is_some();
            let row = (footage.times.iter().position(|&step| is_covered(step))).or_else(|| {
                let is_near = |t_ns: i64| (t_ns - correction.start_ns).abs() < rate.start_ns(1);
                footage.times.iter().position(|step| is_near(step.t_ns))
            })?;
            let index = footage.segments.iter().position(|segment| segment.steps.contains(&row))?;
            let screen = model.screen_of(footage, verdict, index)?;
            let embedding = verdict.scene_embedding(footage, index).clone();
            Some(Answer { segment: index, screen, mode: correction.mode?, name, reach, embedding })
        };
        let answers = corrections.iter().filter_map(answer).collect();
        let of_steps: Vec<_> =
            corrections.iter().rev().filter(|own| own.screen.is_none()).collect();
        let mode_at = |&step| of_steps.iter().find_map(|correction| correction.mode_at(step, rate));
        let steps: Vec<Option<Mode>> = footage.times.iter().map(mode_at).collect();
        let corrected = corrected_segments(footage, &steps);
        let is_touched = |&index: &usize| {
            let modes = &steps[footage.segments[index].steps.clone()];
            let is_taught =
                corrected[index.saturating_sub(1)..].iter().take(3).any(Option::is_some);
            modes.contains(&Some(verdict.guesses[index].mode))
                || is_taught && modes.iter().any(Option::is_some)
        };
        let touched = (0..footage.segments.len()).filter(is_touched);
        let mut lessons = lessons(model, footage, &verdict.guesses, &corrected);
        for (footage, verdict) in sample.iter().chain([&(footage, verdict)]) {
            add_screens(&mut lessons, model, footage, verdict);
        }
        Self {
            answers,
            lessons,
            touched: touched.map(|index| (footage.recording_id.clone(), index)).collect(),
        }
    }

    /// Describes what one recording's corrections teach about each screen, by the screen's id.
    pub fn by_screen(&self, model: &GameModel) -> BTreeMap<String, String> {
        let mut taught = BTreeMap::<String, String>::new();
        let mut add = |screen: Option<usize>, description: String| {
            let id = screen.map_or(NO_SCREEN, |number| &model.screens.0[number].id);
            *taught.entry(id.into()).or_default() += &description;
        };
        for Answer { segment, screen, mode, name, reach, .. } in &self.answers {
            add(Some(*screen), format!("{:?}", (segment, mode, name, reach)));
        }
        for Lesson { segment, screens, mode, radius, max_support, .. } in &self.lessons {
            let description = format!("{:?}", (segment, mode, radius, max_support));
            screens.iter().for_each(|&screen| add(screen, description.clone()));
        }
        taught
    }

    pub fn extend(&mut self, more: Self) {
        self.answers.extend(more.answers);
        self.lessons.extend(more.lessons);
        self.touched.extend(more.touched);
    }

    /// Returns the answer for a scene of a screen: the nearest that reaches it, and then the latest.
    pub fn answer_for(&self, screen: usize, scene: &Embedding) -> Option<&Answer> {
        let answers = self.answers.iter().rev().filter(|answer| answer.screen == screen);
        let distances = answers.map(|answer| (answer, answer.embedding.distance(scene)));
        let reaching =
            distances.filter(|(answer, distance)| *distance <= answer.reach + REACH_MARGIN);
        reaching.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(answer, _)| answer)
    }

    /// Returns whether a lesson overturns the guess for one of a recording's segments.
    pub fn overturns(
        &self,
        model: &GameModel,
        footage: &Footage,
        index: usize,
        guess: &Guess,
        screen: Option<usize>,
    ) -> bool {
        let applies = |own: &&Lesson| own.screens.contains(&screen) && own.opposes(guess);
        let mut lessons = self.lessons.iter().filter(applies).peekable();
        // What moves with the player's input is gameplay, whatever it looks like.
        let is_evident = guess.mode == Mode::Gameplay && footage.behaviour.is_driven[index];
        if lessons.peek().is_none()
            || is_evident
            || self.touched.contains(&(footage.recording_id.clone(), index))
        {
            return false;
        }
        let embedding = footage.embed_segment(index, model.play());
        lessons.any(|lesson| lesson.embedding.distance(&embedding) < lesson.radius)
    }
}

impl Lesson {
    fn opposes(&self, guess: &Guess) -> bool {
        self.mode != guess.mode && guess.support <= self.max_support
    }
}

/// Adds to each lesson the screens of a recording in which it would overturn a guess.
fn add_screens(lessons: &mut [Lesson], model: &GameModel, footage: &Footage, verdict: &Verdict) {
    for (index, guess) in verdict.guesses.iter().enumerate() {
        if !lessons.iter().any(|lesson| lesson.opposes(guess)) {
            continue;
        }
        let screen = model.screen_of(footage, verdict, index);
        let is_new =
            |lesson: &&mut Lesson| lesson.opposes(guess) && !lesson.screens.contains(&screen);
        let mut embedding = None;
        for lesson in lessons.iter_mut().filter(is_new) {
            let embedding =
                embedding.get_or_insert_with(|| footage.embed_segment(index, model.play()));
            if lesson.embedding.distance(embedding) < lesson.radius {
                lesson.screens.insert(screen);
            }
        }
    }
}

/// Returns the mode of each segment of which most is corrected, in a run that is long enough.
fn corrected_segments(footage: &Footage, steps: &[Option<Mode>]) -> Vec<Option<Mode>> {
    let main_mode = |segment: &Segment| {
        Mode::ALL.into_iter().find(|&mode| segment.share(|step| steps[step] == Some(mode)) > 0.5)
    };
    let modes: Vec<_> = footage.segments.iter().map(main_mode).collect();
    let mut kept = modes.clone();
    for run in runs(0..modes.len(), |index| modes[index]) {
        let seconds: f32 = footage.segments[run.clone()].iter().map(|own| own.seconds).sum();
        if seconds < MIN_LESSON_SECONDS {
            kept[run].fill(None);
        }
    }
    kept
}

fn lessons(
    model: &GameModel,
    footage: &Footage,
    guesses: &[Guess],
    corrected: &[Option<Mode>],
) -> Vec<Lesson> {
    let is_overturned = |&index: &usize| {
        corrected[index].is_some_and(|mode| mode != guesses[index].mode)
            && footage.segments[index].seconds >= MIN_LESSON_SECONDS / 2.0
    };
    let sample_run = |run: std::ops::Range<usize>| {
        let overturned: Vec<usize> = run.filter(is_overturned).collect();
        let stride = overturned.len().div_ceil(MAX_LESSONS_PER_RUN).max(1);
        overturned.into_iter().step_by(stride)
    };
    let overturned: Vec<usize> =
        runs(0..guesses.len(), |index| corrected[index]).flat_map(sample_run).collect();
    let plain_play = model.play().embed(Residual::zero(), 0.0);
    let lesson = |&index: &usize| {
        let mode = Mode::gui_if(guesses[index].mode == Mode::Gameplay);
        let embedding = footage.embed_segment(index, model.play());
        let contrast = if mode == Mode::Gui { embedding.distance(&plain_play) } else { 1.0 };
        let since_cut =
            footage.groups.entrances[..=index].iter().rfind(|&&own| own != Entrance::Continuous);
        let radius = if since_cut.is_some_and(|own| own.is_abrupt()) {
            MAX_PANEL_RADIUS
        } else {
            MAX_RADIUS
        };
        let max_support = guesses[index].support + CLEARLY_MORE_SUPPORT;
        let radius = radius.min(SHARE_OF_CONTRAST * contrast);
        Lesson { segment: index, screens: BTreeSet::new(), mode, embedding, radius, max_support }
    };
    let mut lessons: Vec<Lesson> = overturned.iter().map(lesson).collect();
    if lessons.is_empty() {
        return lessons;
    }
    for (index, guess) in guesses.iter().enumerate() {
        let embedding = footage.embed_segment(index, model.play());
        let is_contrary = |lesson: &&mut Lesson| match corrected[index] {
            Some(mode) => mode != lesson.mode,
            None => guess.mode != lesson.mode && guess.support > lesson.max_support,
        };
        for lesson in lessons.iter_mut().filter(is_contrary) {
            lesson.radius =
                lesson.radius.min(SHARE_OF_CONTRAST * lesson.embedding.distance(&embedding));
        }
    }
    lessons
}
