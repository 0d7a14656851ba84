//! What happens at each step of a recording: cuts, moves of the camera, and the player's input.

use std::ops::Range;

use playtrace_schemas::Mode;

use super::cues::CueLabel;
use crate::features::{
    runs::runs_where,
    table::{ControlSet, FeatureTable, StepFeatures},
};

/// A cut is measured as a share of the picture. One word of text makes a small cut, and a panel a
/// large one.
pub const SMALL_CUT: f32 = 0.009;
pub const LARGE_CUT: f32 = 0.04;
/// A game at 7 frames a second still changes its picture within this.
const FRAME_SECONDS: f32 = 0.15;
/// A game shows a key's effect within this, and a key that is down for longer counts as held.
const KEY_SECONDS: f32 = 0.3;
/// A game may take longer to open a menu, or to close one.
const MENU_SECONDS: f32 = 0.45;
const MIN_PAUSE_SECONDS: f32 = 1.0;
const LIST_SECONDS: f32 = 0.6;

/// Each list has an item for every step.
pub struct Activity {
    pub starts_episode: Vec<bool>,
    /// How much of the picture is suddenly new. An episode's first picture is all new.
    pub cut: Vec<f32>,
    /// The whole picture slid along.
    pub slides: Vec<bool>,
    /// The camera moves into the step's picture and on from it.
    pub is_moving: Vec<bool>,
    /// Something in the picture moves, if only a sprite.
    pub is_alive: Vec<bool>,
    pub holds_key: Vec<bool>,
    pub holds_button: Vec<bool>,
    pub moves_mouse: Vec<bool>,
    /// In a plain video, any step may follow input.
    pub follows_input: Vec<bool>,
    pub follows_press: Vec<bool>,
    pub follows_menu_key: Vec<bool>,
    /// The player taps the keys that work a list, and no others.
    pub works_list: Vec<bool>,
    pub cues_say_gui: Vec<bool>,
    /// For a pause, or a run that the cues call GUI: whether a menu key opened it, and whether one closed it.
    pub keyed_ends: Vec<[bool; 2]>,
}

impl Activity {
    pub fn new(table: &FeatureTable, cues: &[Option<CueLabel>]) -> Self {
        let rows = &table.rows;
        let count = rows.len();
        let each = |holds: &dyn Fn(usize) -> bool| (0..count).map(holds).collect::<Vec<_>>();
        let near = |[before, after]: [usize; 2], holds: &dyn Fn(usize) -> bool| {
            each(&|step| (step.saturating_sub(before)..count.min(step + after + 1)).any(holds))
        };
        let [frame, key, list] = [FRAME_SECONDS, KEY_SECONDS, LIST_SECONDS]
            .map(|seconds| table.steps_in(seconds).max(1));
        let held = |controls: ControlSet| {
            let ends_hold = |step: usize| {
                let since = step.checked_sub(key).map(|first| &rows[first..=step]);
                since.is_some_and(|rows| rows.iter().fold(controls, |all, row| all & row.held) != 0)
            };
            near([0, key], &ends_hold)
        };

        let mut cut: Vec<f32> = (0..count).map(|step| suddenness(rows, step, frame)).collect();
        let mut starts_episode = vec![false; count];
        for episode in &table.episodes {
            cut[episode.start] = 1.0;
            starts_episode[episode.start] = true;
        }
        let moved = near([frame, 0], &|step| rows[step].has_global_motion());
        let will_move = near([0, frame - 1], &|step| {
            rows.get(step + 1).is_some_and(StepFeatures::has_global_motion)
        });
        let holds_key = held(!table.mouse_buttons);
        let moves_mouse = each(&|step| rows[step].mouse != [0.0; 2]);
        let taps_list_key = near([list; 2], &|step| rows[step].pressed & table.list_keys != 0);
        let other_keys = !table.list_keys & !table.mouse_buttons;
        let plays = near([list; 2], &|step| rows[step].held & other_keys != 0 || holds_key[step]);
        let follows_menu_key = near([table.steps_in(MENU_SECONDS).max(1), 0], &|step| {
            rows[step].pressed & table.menu_keys != 0
        });
        let cues_say_gui = each(&|step| cues[step].is_some_and(|label| label.mode == Mode::Gui));
        let mut keyed_ends = vec![[false; 2]; count];
        for run in runs_where(0..count, |step| cues_say_gui[step]) {
            let is_keyed =
                |step: usize| step < count && follows_menu_key[step] && cut[step] > SMALL_CUT;
            keyed_ends[run.clone()].fill([run.start, run.end].map(is_keyed));
        }
        for pause in quiet_pauses(table, &cut, &cues_say_gui) {
            for step in [pause.start, pause.end] {
                cut[step] = cut[step].max(2.0 * SMALL_CUT);
            }
            keyed_ends[pause].fill([true; 2]);
        }
        Self {
            slides: each(&|step| {
                let motion = rows[step].motion.filter(|motion| motion.slid);
                motion.is_some_and(|motion| motion.shift_x.abs().max(motion.shift_y.abs()) > 0.5)
            }),
            is_moving: each(&|step| moved[step] && will_move[step]),
            is_alive: near([frame - 1; 2], &|step| {
                rows[step].novel() > 0.0 && cut[step] < LARGE_CUT
            }),
            holds_button: held(table.mouse_buttons),
            follows_input: near([frame + 1, 0], &|step| {
                rows[step].held != 0 || moves_mouse[step] || !table.has_log
            }),
            follows_press: near([key, 0], &|step| rows[step].pressed != 0),
            works_list: each(&|step| taps_list_key[step] && !plays[step]),
            starts_episode,
            cut,
            holds_key,
            moves_mouse,
            follows_menu_key,
            cues_say_gui,
            keyed_ends,
        }
    }
}

/// Finds the pauses that show too little to make a cut, such as one word over the scene. A pause key
/// changes a bit of the picture, and the player then holds no key until the one that resumes play.
fn quiet_pauses(table: &FeatureTable, cut: &[f32], cues_say_gui: &[bool]) -> Vec<Range<usize>> {
    let rows = &table.rows;
    let delay = table.steps_in(MENU_SECONDS).max(1);
    let effect = |press: usize| {
        let soon = (press + 1..rows.len().min(press + 1 + delay)).rev();
        soon.max_by(|&a, &b| rows[a].novel().total_cmp(&rows[b].novel()))
    };
    let mut pauses: Vec<Range<usize>> = Vec::new();
    for press in (0..rows.len()).filter(|&step| rows[step].pressed & table.pause_keys != 0) {
        let resumes = cues_say_gui[press] || pauses.last().is_some_and(|last| press < last.end);
        let next_press = (press + 1..rows.len()).find(|&step| rows[step].pressed != 0);
        let Some((start, end)) = effect(press).zip(next_press.and_then(effect)) else { continue };
        let is_quiet = |step: usize| rows[step].held == 0 && cut[step] < 2.0 * LARGE_CUT;
        if !resumes
            && rows[start].novel() > SMALL_CUT
            && rows[start].novel() < 2.0 * LARGE_CUT
            && end >= start + table.steps_in(MIN_PAUSE_SECONDS).max(1)
            && (press + delay..end.saturating_sub(delay)).all(is_quiet)
        {
            pauses.push(start..end);
        }
    }
    pauses
}

/// Returns how much more of a picture is new than the unrest on either side of it explains.
fn suddenness(rows: &[StepFeatures], step: usize, radius: usize) -> f32 {
    let before = &rows[step.saturating_sub(radius)..step];
    let after = &rows[step + 1..rows.len().min(step + 1 + radius)];
    let most = |measure: fn(&StepFeatures) -> f32| {
        [before, after].map(|side| side.iter().map(measure).fold(0.0, f32::max))
    };
    let unrest = most(|row| 2.0 * row.novel() + if row.has_global_motion() { 0.1 } else { 0.0 });
    let novel = most(StepFeatures::novel);
    let explained = unrest[0].min(unrest[1]).min(1.3 * novel[0].max(novel[1]));
    (rows[step].novel() - explained).max(0.0)
}
