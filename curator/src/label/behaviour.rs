//! The features of each segment that need no knowledge of what the game's play looks like.

use super::{
    activity::{Activity, LARGE_CUT},
    cues::CueLabel,
    scenes::{Entrance, Scenes},
    segments::Segment,
    weights::Features,
};
use crate::features::{
    descriptor::{Appearance, CELL_COUNT, Plane},
    table::FeatureTable,
};

/// A sequence of this length is as likely to be play as any longer one.
const LONG_SEQUENCE_SECONDS: f32 = 60.0;
/// A view that jumps counts as scrolling for this long on either side.
const JUMP_SECONDS: f32 = 0.2;

pub struct Behaviour {
    /// Each feature is oriented so that a larger value speaks for GUI.
    pub features: Features,
    /// How surely the player drives the picture in each segment's sequence, from 0 to 1.
    pub control: Vec<f32>,
    /// Whether the player moves the camera for most of each segment.
    pub is_driven: Vec<bool>,
    /// The share of each segment's sequence that the cues call GUI.
    pub cue_gui: Vec<f32>,
    /// The share of each segment's scene that is a menu which a key opened.
    pub keyed_menu: Vec<f32>,
}

impl Behaviour {
    pub fn measure(
        table: &FeatureTable,
        cues: &[Option<CueLabel>],
        activity: &Activity,
        segments: &[Segment],
        groups: &Scenes,
    ) -> Self {
        let Activity { is_alive, is_moving, holds_key, holds_button, cues_say_gui, .. } = activity;
        let Scenes { entrances, scenes, sequences, .. } = groups;
        let shares = |holds: &dyn Fn(usize) -> bool| -> Vec<f32> {
            segments.iter().map(|segment| segment.share(holds)).collect()
        };
        let in_scene = |holds: &dyn Fn(usize) -> bool| scenes.pool(segments, &shares(holds));
        // One second of play anywhere in a sequence is evidence for all of it, however long it is.
        let ever = |holds: &dyn Fn(usize) -> bool| -> Vec<f32> {
            let seconds = sequences.seconds(segments, &shares(holds));
            seconds.into_iter().map(|seconds| seconds / (seconds + 1.0)).collect()
        };
        let by_shot = |values: Vec<f32>| scenes.pool(segments, &values);
        let rise = |measure: fn(&Appearance) -> f32| {
            let values: Vec<f32> =
                segments.iter().map(|segment| measure(&segment.picture)).collect();
            by_shot(groups.bumps(&values, |rise| libm::tanhf(rise / 0.03)))
        };
        let keyed = |closes: bool| {
            by_shot(groups.per_shot(|shot| {
                let step = segments[shot.start].steps.start;
                let is_keyed =
                    entrances[shot.start] == Entrance::Keyed && activity.follows_menu_key[step];
                f32::from(is_keyed && closes == (cues_say_gui[step - 1] && !cues_say_gui[step]))
            }))
        };
        let abruptness = |index: usize| match entrances.get(index) {
            Some(Entrance::Panel | Entrance::Keyed) => 1.0_f32,
            Some(Entrance::EpisodeStart) | None => 0.5,
            Some(_) => 0.0,
        };

        let scrolls = scrolling(table, activity, segments, entrances);
        let scrolled = ever(&|step| scrolls[step] && activity.follows_input[step]);
        let held_key = ever(&|step| holds_key[step] && is_alive[step]);
        let drives = |step: usize| {
            let acts = holds_key[step] || holds_button[step] || activity.moves_mouse[step];
            is_moving[step] && (acts || !table.has_log)
        };
        let driven = ever(&drives);
        let is_driven = shares(&drives).into_iter().map(|share| share > 0.5).collect();
        let control: Vec<f32> =
            (0..segments.len()).map(|at| scrolled[at].max(held_key[at]).max(driven[at])).collect();
        let opened = keyed(false);
        let busy = in_scene(&|step| table.rows[step].held & !table.mouse_buttons != 0);
        let moving = in_scene(&|step| is_moving[step]);
        let paused = (0..segments.len())
            .map(|at| opened[at] * (1.0 - 4.0 * busy[at]).max(0.0) * (1.0 - moving[at]));
        let by_cursor = |is_gui| {
            in_scene(&|step| {
                cues[step].is_some_and(|label| label.is_by_cursor()) && cues_say_gui[step] == is_gui
            })
        };
        let cue_gui = sequences.pool(segments, &shares(&|step| cues_say_gui[step]));
        let keyed_menu = in_scene(&|step| activity.keyed_ends[step][0]);
        let lengths = sequences.seconds(segments, &vec![1.0; segments.len()]);
        let long = lengths.iter().copied().fold(0.0, f32::max).min(LONG_SEQUENCE_SECONDS);
        let steers = |step: usize| table.rows[step].held & table.steering_keys != 0;

        let mut features = Features::default();
        features.add("cues_say_gui", in_scene(&|step| cues_say_gui[step]));
        features.add_against("cues_say_play", ever(&|step| !cues_say_gui[step]));
        features.add("cursor_shown", by_cursor(true));
        features.add_against("cursor_hidden", by_cursor(false));
        features.add("cues_open_by_key", keyed_menu.clone());
        features.add("cues_close_by_key", in_scene(&|step| activity.keyed_ends[step][1]));
        features.add("paused_by_key", paused);
        features.add("opened_by_key", opened);
        features.add_against("follows_menu", keyed(true));
        features.add("works_list", in_scene(&|step| activity.works_list[step]));
        features.add_against("scrolls", scrolled);
        features.add_against("holds_key", held_key);
        features.add_against("drives_camera", driven);
        features.add_against("camera_moves", ever(&|step| is_moving[step]));
        features.add_against("drags", ever(&|step| holds_button[step] && is_alive[step]));
        features
            .add_against("steers", ever(&|step| steers(step) && (is_alive[step] || scrolls[step])));

        features.add_against(
            "is_long",
            lengths.iter().map(|own| libm::logf((own / long).clamp(0.1, 1.0))),
        );
        features.add(
            "comes_and_goes_abruptly",
            by_shot(groups.per_shot(|shot| abruptness(shot.start).min(abruptness(shot.end)))),
        );
        features.add_against("brightens", rise(|picture| mean(&picture.luma, 255)));
        features.add("adds_lines", rise(|picture| mean(&picture.lines[0], 30)));
        features.add("adds_flat_area", rise(|picture| mean(&picture.flat, 255)));
        if !table.has_log {
            let changes = |step: usize| !table.rows[step].is_still();
            features.add_against("keeps_moving", moving);
            features.add_against("keeps_changing", in_scene(&changes));
            features.add_against("has_moving_sprites", in_scene(&|step| is_alive[step]));
            features.add_against("ever_has_moving_sprites", ever(&|step| is_alive[step]));
        }
        Self { features, control, is_driven, cue_gui, keyed_menu }
    }
}

/// Returns the mean of a plane's cells as a share of `full`, at which each cell is capped.
fn mean(plane: &Plane, full: u8) -> f32 {
    let sum: u32 = plane.iter().map(|&level| u32::from(level.min(full))).sum();
    sum as f32 / (f32::from(full) * CELL_COUNT as f32)
}

/// Returns whether the world slides near each step, be it smoothly or by jumps.
fn scrolling(
    table: &FeatureTable,
    activity: &Activity,
    segments: &[Segment],
    entrances: &[Entrance],
) -> Vec<bool> {
    let mut scrolls = vec![false; table.rows.len()];
    for (segment, &entrance) in segments.iter().zip(entrances) {
        for step in segment.steps.clone().filter(|&step| activity.slides[step]) {
            let seconds = match activity.cut[step] > LARGE_CUT {
                true if entrance == Entrance::CameraCut => JUMP_SECONDS,
                true => continue,
                false => JUMP_SECONDS / 2.0,
            };
            let radius = table.steps_in(seconds);
            scrolls[step.saturating_sub(radius)..table.rows.len().min(step + radius + 1)]
                .fill(true);
        }
    }
    scrolls
}
