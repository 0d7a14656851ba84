//! Gives each step its final label, from the guesses and from what people have said.

use playtrace_schemas::{Mode, corpus::Step};

use super::{
    cues::CueLabel,
    footage::Footage,
    game_model::GameModel,
    guess::Verdict,
    lessons::{Answer, Lessons},
    screens::GuessedScreen,
};

/// These are values of the `mode_source` column. The others name cues.
const SCREEN_ANSWER: &str = "screen_answer";
const SCREEN: &str = "screen";
const LOOKALIKE: &str = "lookalike";
/// These two are set by hand, as the benchmark has no such steps to calibrate them on.
const LOOKALIKE_CONFIDENCE: f32 = 0.95;
const CURSOR_ONLY_CONFIDENCE: f32 = 0.9;

#[derive(Clone, Copy)]
pub struct StepLabel<'a> {
    pub mode: Mode,
    pub confidence: f32,
    source: Source,
    pub screen: Option<&'a GuessedScreen>,
    /// The answer for the step's screen, even if a lesson overrides it here.
    pub answer: Option<&'a Answer>,
}

#[derive(Clone, Copy)]
enum Source {
    Cues(CueLabel),
    Named(&'static str),
}

impl StepLabel<'_> {
    pub fn write_to(&self, step: &mut Step) {
        step.mode = Some(self.mode);
        step.mode_confidence = self.confidence;
        step.mode_source = Some(match self.source {
            Source::Cues(label) => label.source(),
            Source::Named(name) => name.into(),
        });
        step.screen = self.screen.map(|screen| screen.id.clone());
        step.screen_name = self.answer.and_then(|answer| answer.name.clone());
    }
}

/// Labels steps by their cues alone. A step with neither a picture nor a cursor gets no label.
pub fn by_cues<'a>(footage: &Footage) -> Vec<Option<StepLabel<'a>>> {
    let label = |cue: CueLabel| StepLabel {
        mode: cue.mode,
        confidence: CURSOR_ONLY_CONFIDENCE,
        source: Source::Cues(cue),
        screen: None,
        answer: None,
    };
    footage.cues.iter().map(|cue| cue.map(label)).collect()
}

pub fn by_screens<'a>(
    footage: &Footage,
    verdict: &Verdict,
    model: &'a GameModel,
    lessons: &'a Lessons,
) -> Vec<Option<StepLabel<'a>>> {
    let mut labels = by_cues(footage);
    for (index, (segment, guess)) in footage.segments.iter().zip(&verdict.guesses).enumerate() {
        let screen = model.screen_of(footage, verdict, index);
        let scene = verdict.scene_embedding(footage, index);
        let answer = screen.and_then(|screen| lessons.answer_for(screen, scene));
        // A lesson is about fewer pictures than an answer is, so it comes first.
        let is_overturned = lessons.overturns(model, footage, index, guess, screen);
        let opposite = Mode::gui_if(guess.mode == Mode::Gameplay);
        let settled = answer.filter(|answer| !is_overturned || answer.mode == opposite);
        for step in segment.steps.clone() {
            let cue = footage.cues[step].filter(|cue| cue.mode == guess.mode);
            let (mode, confidence, source) = match settled {
                Some(answer) => (answer.mode, 1.0, Source::Named(SCREEN_ANSWER)),
                None if is_overturned => (opposite, LOOKALIKE_CONFIDENCE, Source::Named(LOOKALIKE)),
                None => {
                    (guess.mode, guess.confidence, cue.map_or(Source::Named(SCREEN), Source::Cues))
                }
            };
            let screen = screen.map(|number| &model.screens.0[number]);
            labels[step] = Some(StepLabel { mode, confidence, source, screen, answer });
        }
    }
    labels
}
