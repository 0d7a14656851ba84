//! Finds an episode's events and tasks, each with the clip that leads up to it.

use std::rc::Rc;

use playtrace_schemas::{
    Mode,
    corpus::{Clip, Episode, GUI_CLOSE, GUI_OPEN, Step, flag},
};

use crate::{annotate::clips::TASK, sources::TASK_EVENT, timeline::MARK};

/// GameWAM's clips span these steps before and after their event.
const STEPS_BEFORE: u32 = 87;
const STEPS_AFTER: u32 = 8;
/// A clip that an episode's end cuts shorter than one training window is of no use.
const MIN_CLIP_STEPS: u32 = 17;

#[derive(Default)]
pub struct Events {
    /// Each event comes with the number of its step.
    events: Vec<(u32, String)>,
    is_unusable: Vec<bool>,
    /// For each step, this holds what a correction says that the player was doing.
    tasks: Vec<Option<Rc<str>>>,
    last_mode: Option<Mode>,
}

impl Events {
    pub fn push(&mut self, step: &Step) {
        let switch = match (std::mem::replace(&mut self.last_mode, step.mode), step.mode) {
            (Some(Mode::Gameplay), Some(Mode::Gui)) => Some(GUI_OPEN.into()),
            (Some(Mode::Gui), Some(Mode::Gameplay)) => Some(GUI_CLOSE.into()),
            _ => None,
        };
        self.events
            .extend(step.marks.iter().cloned().chain(switch).map(|event| (step.step, event)));
        let is_wrong = flag::KNOWN_WRONG.iter().any(|flag| step.has_flag(flag));
        self.is_unusable.push(is_wrong || step.has_flag(flag::EXCLUDED));
        let previous =
            self.tasks.last().filter(|last| last.as_deref() == step.span_task.as_deref());
        self.tasks
            .push(previous.cloned().unwrap_or_else(|| step.span_task.as_deref().map(Rc::from)));
    }

    /// Returns the task that a correction gives to more than half of the episode.
    pub fn main_task(&self) -> Option<&str> {
        let mut spans = self.tasks.chunk_by(|a, b| a == b);
        spans.find(|span| 2 * span.len() > self.tasks.len())?[0].as_deref()
    }

    pub fn clips(&self, episode: &Episode) -> Vec<Clip> {
        let clip = |start: u32, end: u32, anchor, event: &str, task: String| Clip {
            episode_id: episode.episode_id.clone(),
            start,
            steps: end - start,
            anchor,
            event: event.into(),
            task,
            split: episode.split,
        };
        let mut clips = Vec::new();
        for &(anchor, ref event) in &self.events {
            let task = self.tasks[anchor as usize]
                .as_deref()
                .map_or_else(|| instruction(event, &episode.task), String::from);
            let end = episode.steps.min(anchor + STEPS_AFTER + 1);
            clips.push(clip(anchor.saturating_sub(STEPS_BEFORE), end, anchor, event, task));
        }
        let mut start = 0;
        for span in self.tasks.chunk_by(|a, b| a == b) {
            let end = start + span.len() as u32;
            if let Some(task) = span[0].as_deref().filter(|task| *task != episode.task) {
                clips.push(clip(start, end, end - 1, TASK, task.into()));
            }
            start = end;
        }
        let is_usable = |clip: &Clip| {
            !self.is_unusable[clip.start as usize..][..clip.steps as usize].contains(&true)
        };
        clips
            .retain(|clip| (clip.steps >= MIN_CLIP_STEPS || clip.event == TASK) && is_usable(clip));
        clips
    }
}

/// Returns an instruction that would lead to the event.
fn instruction(event: &str, episode_task: &str) -> String {
    if let Some(task) = event.strip_prefix(TASK_EVENT) {
        return task.into();
    }
    let (kind, thing) = event.split_once(':').unwrap_or((event, ""));
    let verb = match kind {
        MARK => return episode_task.into(),
        GUI_OPEN => "open the menu",
        GUI_CLOSE => "close the menu",
        "mine_block" => "mine",
        "kill_entity" => "kill",
        "craft_item" => "craft",
        "use_item" => "use",
        "pickup" => "pick up",
        "custom" => "",
        other => other,
    };
    format!("{verb} {thing}").replace('_', " ").trim().into()
}
