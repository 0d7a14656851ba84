//! The two layouts that the GameWAM authors' loader reads.

use anyhow::{Context, Result};
use playtrace_schemas::{
    Mode,
    corpus::{Entry, Step},
};

use super::{Feature, Layout, plan::Plan};
use crate::sources::{MINECRAFT, MINECRAFT_PICTURE, VIZDOOM, VIZDOOM_DEGREES};

/// One window of theirs.
pub const FEWEST_ROWS: usize = 33;
const CAMERA: &str = "observation.images";
const MINECRAFT_STATE: &str = "pitch yaw cursor_x cursor_y current_hotbar is_gui_open";
const VIZDOOM_STATE: &str = "POSITION_X POSITION_Y ANGLE HEALTH";
/// What a pixel of the cursor's travel is given as.
const DEGREES_PER_PIXEL: f64 = 0.15;

struct Minecraft;
struct Vizdoom;

pub(super) fn layout_for(plan: &Plan) -> Box<dyn Layout> {
    if plan.is_vizdoom { Box::new(Vizdoom) } else { Box::new(Minecraft) }
}

impl Layout for Minecraft {
    fn camera(&self) -> &'static str {
        CAMERA
    }

    fn features(&self) -> Vec<Feature> {
        features(MINECRAFT, MINECRAFT_STATE, ("observation.state_field_valid", "_valid"))
    }

    fn row(&self, step: &Step, entry: &Entry) -> Result<Vec<Vec<f32>>> {
        let ([width, height], is_gui) = (MINECRAFT_PICTURE, step.mode == Some(Mode::Gui));
        let turn = if is_gui {
            let pixels =
                [step.cursor_dx.map(|dx| dx * width), step.cursor_dy.map(|dy| dy * height)];
            [pixels[0].unwrap_or(step.mouse_dx), pixels[1].unwrap_or(step.mouse_dy)]
                .map(|pixels| pixels * DEGREES_PER_PIXEL)
        } else {
            degrees(step, entry)?
        };
        let cursor = step.cursor_x.zip(step.cursor_y);
        let state = [
            slot(step, entry, "pitch"),
            slot(step, entry, "yaw"),
            cursor.map(|(x, _)| x * width),
            cursor.map(|(_, y)| y * height),
            slot(step, entry, "current_hotbar").or(slot(step, entry, "hotbar")),
            step.mode.map(|_| is_gui.into()),
        ];
        Ok(row(action(step, entry, MINECRAFT, turn)?, &state, Option::is_some))
    }
}

impl Layout for Vizdoom {
    fn camera(&self) -> &'static str {
        CAMERA
    }

    fn features(&self) -> Vec<Feature> {
        features(VIZDOOM, VIZDOOM_STATE, ("observation.state_dim_is_pad", "_is_pad"))
    }

    fn row(&self, step: &Step, entry: &Entry) -> Result<Vec<Vec<f32>>> {
        let turn =
            degrees(step, entry)?.map(|degrees| (degrees / VIZDOOM_DEGREES).clamp(-1.0, 1.0));
        let state: Vec<_> = VIZDOOM_STATE.split(' ').map(|name| slot(step, entry, name)).collect();
        Ok(row(action(step, entry, VIZDOOM, turn)?, &state, Option::is_none))
    }
}

fn features(action: &str, state: &str, (mask, suffix): (&'static str, &str)) -> Vec<Feature> {
    let names = |all: &str, suffix: &str| {
        all.split_whitespace().map(|name| format!("{name}{suffix}")).collect()
    };
    vec![
        Feature { name: "action", names: names(action, ""), is_bool: false },
        Feature { name: "observation.state", names: names(state, ""), is_bool: false },
        Feature { name: mask, names: names(state, suffix), is_bool: true },
    ]
}

fn row(action: Vec<f32>, state: &[Option<f64>], mask: fn(&Option<f64>) -> bool) -> Vec<Vec<f32>> {
    let values = state.iter().map(|value| value.unwrap_or(0.0) as f32).collect();
    vec![action, values, state.iter().map(|value| mask(value).into()).collect()]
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
