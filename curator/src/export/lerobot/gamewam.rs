//! Fills the two layouts that the GameWAM authors' loader reads, Minecraft's and ViZDoom's.

use anyhow::{Context, Result};
use playtrace_schemas::{
    Mode,
    corpus::{Entry, Step},
};
use serde_json::{Value, json};

use super::{
    layout::{Feature, Layout},
    plan::Plan,
    writer::WrittenEpisode,
};
use crate::sources::lerobot::gamewam::{
    DEGREES_PER_PIXEL, MINECRAFT, MINECRAFT_PICTURE, VIZDOOM, VIZDOOM_DEGREES,
};

const CAMERA: &str = "observation.images";
const STATE: &str = "observation.state";
const VALID: &str = "observation.state_field_valid";
const PADDING: &str = "observation.state_dim_is_pad";
const MINECRAFT_STATE: [&str; 6] =
    ["pitch", "yaw", "cursor_x", "cursor_y", "current_hotbar", "is_gui_open"];
const IS_GUI_OPEN: usize = 5;
const VIZDOOM_STATE: [&str; 4] = ["POSITION_X", "POSITION_Y", "ANGLE", "HEALTH"];
const ANGLE: usize = 2;

struct Minecraft;
struct Vizdoom;

pub fn layout_for(plan: &Plan) -> Box<dyn Layout> {
    if plan.is_vizdoom { Box::new(Vizdoom) } else { Box::new(Minecraft) }
}

/// Says what the authors' configuration would not accept as it is, and which setting to change.
pub fn warnings(plan: &Plan, episodes: &[WrittenEpisode]) -> Vec<String> {
    let mut warnings = Vec::new();
    if episodes.len() == 1 {
        warnings.push(
            "the export has one episode, which GameWAM's loader would hold out; export more play, or \
             set val_set_proportion: 0 in its data config"
                .into(),
        );
    }
    if plan.is_vizdoom {
        let count = plan.recordings.iter().filter(|planned| !has_doom_state(planned.entry)).count();
        warnings.extend((count > 0).then(|| {
            format!(
                "GameWAM's loader needs Doom's state, which is missing from {count} of the recordings; their \
                 ANGLE is the sum of the mouse's turns, and the rest is marked as padding"
            )
        }));
        return warnings;
    }
    for (value, mode) in [(0.0, "gameplay"), (1.0, "GUI")] {
        let has_mode =
            |episode: &WrittenEpisode| episode.stats[STATE].range(IS_GUI_OPEN).contains(&value);
        if !episodes.iter().any(has_mode) {
            warnings.push(format!(
                "the export has no {mode} step, and GameWAM's Minecraft config needs both modes; mix \
                 it with a set that has some, or set route_aware_action_normalization: false"
            ));
        }
    }
    warnings
}

impl Layout for Minecraft {
    fn camera(&self) -> &'static str {
        CAMERA
    }

    fn features(&self) -> Vec<Feature> {
        vec![
            action_feature(MINECRAFT),
            state_feature(STATE, &MINECRAFT_STATE, ""),
            state_feature(VALID, &MINECRAFT_STATE, "_valid"),
            state_feature(PADDING, &MINECRAFT_STATE, "_is_pad"),
        ]
    }

    fn rows(&self, steps: &[Step], entry: &Entry) -> Result<Vec<Vec<Vec<f32>>>> {
        steps.iter().map(|step| minecraft_row(step, entry)).collect()
    }

    fn schema(&self) -> Option<(&'static str, Value)> {
        // These name the 15 numbers that the authors' model makes of the state.
        let mut canonical =
            ["pitch", "sin_yaw", "cos_yaw", "cursor_u", "cursor_v"].map(String::from).to_vec();
        canonical.extend((0..9).map(|slot| format!("hotbar_{slot}")));
        canonical.push("is_gui_open".into());
        let schema = json!({
            "field_names": MINECRAFT_STATE,
            "field_valid_names": MINECRAFT_STATE.map(|name| format!("{name}_valid")),
            "canonical_field_names": canonical,
            "cursor_reference_size": MINECRAFT_PICTURE,
            "cursor_coordinate_convention": "continuous_edge_hotspot",
            "cursor_canonical_normalization": "centered_minus_one_to_one",
        });
        Some(("minecraft_state_schema", schema))
    }
}

fn minecraft_row(step: &Step, entry: &Entry) -> Result<Vec<Vec<f32>>> {
    let [width, height] = MINECRAFT_PICTURE;
    let is_gui = step.mode == Some(Mode::Gui);
    let turns = [step.yaw_deg, step.pitch_deg].into_iter().flatten().any(|degrees| degrees != 0.0);
    let turn = if is_gui || step.cursor_x.is_some() && !turns {
        let dx = step.cursor_dx.map_or(step.mouse_dx, |dx| dx * width);
        let dy = step.cursor_dy.map_or(step.mouse_dy, |dy| dy * height);
        [dx * DEGREES_PER_PIXEL, dy * DEGREES_PER_PIXEL]
    } else {
        degrees(step, entry)?
    };
    let on_picture = |position: Option<f64>| position.filter(|share| (0.0..=1.0).contains(share));
    let cursor = on_picture(step.cursor_x).zip(on_picture(step.cursor_y));
    let state = [
        slot(step, entry, "pitch"),
        slot(step, entry, "yaw"),
        cursor.map(|(x, _)| x * width),
        cursor.map(|(_, y)| y * height),
        slot(step, entry, "current_hotbar").or(slot(step, entry, "hotbar")),
        step.mode.map(|_| is_gui.into()),
    ];
    // Here an unknown value is invalid, and nothing is padding.
    let padding = vec![0.0; state.len()];
    let action = action(step, entry, MINECRAFT, turn)?;
    Ok(vec![action, values(&state), mask(&state, Option::is_some), padding])
}

impl Layout for Vizdoom {
    fn camera(&self) -> &'static str {
        CAMERA
    }

    fn features(&self) -> Vec<Feature> {
        vec![
            action_feature(VIZDOOM),
            state_feature(STATE, &VIZDOOM_STATE, ""),
            state_feature(PADDING, &VIZDOOM_STATE, "_is_pad"),
        ]
    }

    /// The authors' loader fails if all state is padding. A desktop recording has no state, so it
    /// gets the heading that its turns add up to, which in Doom falls to the right.
    fn rows(&self, steps: &[Step], entry: &Entry) -> Result<Vec<Vec<Vec<f32>>>> {
        let has_state = has_doom_state(entry);
        let mut heading = 0.0;
        let row = |step: &Step| {
            let mut state = VIZDOOM_STATE.map(|name| slot(step, entry, name));
            if !has_state {
                state[ANGLE] = Some(heading);
            }
            let turn = degrees(step, entry)?;
            heading = (heading - turn[0]).rem_euclid(360.0);
            let turn = turn.map(|degrees| (degrees / VIZDOOM_DEGREES).clamp(-1.0, 1.0));
            let action = action(step, entry, VIZDOOM, turn)?;
            Ok(vec![action, values(&state), mask(&state, Option::is_none)])
        };
        steps.iter().map(row).collect()
    }

    fn schema(&self) -> Option<(&'static str, Value)> {
        let units = ["map_unit", "map_unit", "degree", "health_point"];
        let schema =
            json!({"field_names": VIZDOOM_STATE, "units": units, "missing_value_mask": PADDING});
        Some(("vizdoom_state_schema", schema))
    }
}

fn action_feature(names: &str) -> Feature {
    let names = names.split_whitespace().map(String::from).collect();
    Feature { name: "action", names, is_bool: false }
}

/// Describes the state, or with a `suffix` a boolean mask of the state.
fn state_feature(name: &'static str, slots: &[&str], suffix: &str) -> Feature {
    let names = slots.iter().map(|slot| format!("{slot}{suffix}")).collect();
    Feature { name, names, is_bool: !suffix.is_empty() }
}

fn values(state: &[Option<f64>]) -> Vec<f32> {
    state.iter().map(|value| value.unwrap_or(0.0) as f32).collect()
}

fn mask(state: &[Option<f64>], holds: fn(&Option<f64>) -> bool) -> Vec<f32> {
    state.iter().map(|value| holds(value).into()).collect()
}

fn action(step: &Step, entry: &Entry, names: &str, [yaw, pitch]: [f64; 2]) -> Result<Vec<f32>> {
    let held = step.actions.as_ref().with_context(|| needs_profile(entry, "bindings"))?;
    let value = |name| match name {
        "yaw" => yaw as f32,
        "pitch" => pitch as f32,
        _ => held.iter().any(|action| action == name).into(),
    };
    Ok(names.split_whitespace().map(value).collect())
}

fn degrees(step: &Step, entry: &Entry) -> Result<[f64; 2]> {
    let yaw = step.yaw_deg.with_context(|| needs_profile(entry, "degrees_per_count"))?;
    Ok([yaw, step.pitch_deg.unwrap_or(0.0)])
}

fn has_doom_state(entry: &Entry) -> bool {
    entry.state_slots.iter().any(|slot| VIZDOOM_STATE.contains(&slot.as_str()))
}

fn slot(step: &Step, entry: &Entry, name: &str) -> Option<f64> {
    *step.state.as_ref()?.get(entry.state_slots.iter().position(|slot| slot == name)?)?
}

fn needs_profile(entry: &Entry, setting: &str) -> String {
    format!(
        "GameWAM's layout needs the {setting} of {}; give its profile with `playtrace curate --out CORPUS \
         --game FILE.toml`, or choose another --game",
        entry.game
    )
}
