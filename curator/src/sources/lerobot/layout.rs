//! Decides what the numbers of `action` and `observation.state` mean, and turns rows into steps.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, ensure};
use playtrace_schemas::{
    KeyCode, Mode,
    corpus::{Step, flag},
    profile::{Controls, Profile},
    recording::{Button, MAX_MOVE, PAD_BUTTONS},
};

use super::{
    gamewam::{CursorUnits, GameWamLayout, MINECRAFT, VIZDOOM},
    info::{INFO, Info},
    raw::{self, STEP_COLUMN},
    rows::Row,
    tables::numbers,
    timing::Timing,
    vectors::Vectors,
};
use crate::{
    align::combine::held_column,
    diagnostics::Diagnostics,
    sources::support::name_list,
    timeline::{ENGINE, UNKNOWN_GAME},
};

#[derive(Debug)]
enum Meaning {
    /// Yaw is axis 0, and pitch axis 1.
    Degrees {
        axis: usize,
        scale: f64,
    },
    Counts {
        axis: usize,
    },
    Wheel,
    /// An action, and the control that it is bound to, if either is known.
    Held {
        action: Option<String>,
        control: Option<String>,
    },
    /// The value is kept as it is, in the next slot of `pad_axes`.
    Axis,
    /// The data set is an export of playtrace's, whose rows also hold their whole steps.
    Exported(String),
}

#[derive(Debug)]
pub struct Layout {
    pub game: String,
    pub state_slots: Vec<String>,
    pub pad_slots: Vec<String>,
    meanings: Vec<Meaning>,
    /// In GameWAM's layouts, which give degrees, this recovers the counts behind them.
    degrees_per_count: Option<f64>,
    cursor: CursorUnits,
}

impl Layout {
    pub fn detect(info: &Info, vectors: &Vectors, remarks: &mut Diagnostics) -> Self {
        let mut names = vectors.action.names.clone();
        let state_slots = vectors.state.names.clone();
        let cursor = CursorUnits::from_schema(&info.minecraft_state_schema);
        if info.features.contains_key(STEP_COLUMN) {
            let axes = names.iter().filter_map(|name| name.strip_prefix(raw::AXIS));
            return Self {
                game: info.robot_type.as_deref().unwrap_or(UNKNOWN_GAME).into(),
                state_slots,
                pad_slots: axes.map(String::from).collect(),
                meanings: names.into_iter().map(Meaning::Exported).collect(),
                degrees_per_count: None,
                cursor,
            };
        }
        let gamewam = GameWamLayout::recognise(&names, &state_slots);
        let profile = gamewam.as_ref().and_then(|layout| Profile::built_in(layout.game));
        let controls = profile.map(|profile| Controls::new(profile, "", None));
        if let Some(layout) = &gamewam {
            names.clone_from(&layout.names);
        }
        let scale = gamewam.as_ref().map_or(1.0, |layout| layout.degrees);
        let meanings: Vec<Meaning> =
            names.iter().map(|name| meaning(name, scale, controls.as_ref())).collect();
        let axes =
            names.into_iter().zip(&meanings).filter(|(_, kind)| matches!(kind, Meaning::Axis));
        let pad_slots: Vec<String> = axes.map(|(name, _)| name).collect();
        if !pad_slots.is_empty() {
            remarks.note(format!(
                "actions that are no key, button or motion are kept as pad_axes: {}",
                name_list(&pad_slots)
            ));
        }
        let game = gamewam.map(|layout| layout.game).or(info.robot_type.as_deref());
        Self {
            game: game.unwrap_or(UNKNOWN_GAME).into(),
            pad_slots,
            degrees_per_count: controls.and_then(|controls| Some(controls.degrees_per_count?[0])),
            state_slots,
            meanings,
            cursor,
        }
    }

    pub fn is_gamewam(&self) -> bool {
        self.degrees_per_count.is_some()
    }

    pub fn steps(&self, rows: &[Row], timing: &Timing) -> Result<Vec<Step>> {
        let exported = |meaning: &Meaning| match meaning {
            Meaning::Exported(name) => Some(name.clone()),
            _ => None,
        };
        let names: Vec<String> = self.meanings.iter().filter_map(exported).collect();
        if !names.is_empty() {
            return exported_steps(rows, &names, timing);
        }
        let step = |(index, row): (usize, &Row)| {
            let t_ns = timing.rate.start_ns(timing.ticks[index]);
            let mut step = Step { t_ns, frame_t_ns: Some(t_ns), ..Step::default() };
            self.add_action(&mut step, row).map_err(|cause| {
                anyhow!(
                    "row {index} {cause}; mend the shape in {INFO}, or fetch the data set again"
                )
            })?;
            self.add_state(&mut step, row);
            add_input_source(&mut step, row);
            Ok(step)
        };
        let mut steps: Vec<Step> = rows.iter().enumerate().map(step).collect::<Result<_>>()?;
        self.cursor.restore_gui_scale(&mut steps);
        fill_presses_and_releases(&mut steps);
        Ok(steps)
    }

    fn add_action(&self, step: &mut Step, row: &Row) -> Result<()> {
        let values = numbers(&row.action);
        let sane = |value: Option<f64>| value.filter(|value| value.abs() <= MAX_MOVE);
        let values = values.into_iter().map(sane).collect::<Option<Vec<f64>>>();
        let values = values.filter(|_| !row.action.is_null()).unwrap_or_else(|| {
            step.flags.push(flag::MISSING_INPUT.into());
            vec![0.0; self.meanings.len()]
        });
        ensure!(
            values.len() == self.meanings.len(),
            "has an action of {} values, not {}",
            values.len(),
            self.meanings.len()
        );
        for (meaning, value) in self.meanings.iter().zip(values) {
            let counts = [&mut step.mouse_dx, &mut step.mouse_dy];
            match meaning {
                Meaning::Degrees { axis, scale } => {
                    *[&mut step.yaw_deg, &mut step.pitch_deg][*axis] = Some(value * scale);
                    if let Some(degrees) = self.degrees_per_count {
                        *counts[*axis] = value * scale / degrees;
                    }
                }
                Meaning::Counts { axis } => *counts[*axis] = value,
                Meaning::Exported(_) => {}
                Meaning::Wheel => step.wheel = value,
                Meaning::Axis => step.pad_axes.get_or_insert_default().push(value as f32),
                Meaning::Held { action, control } => {
                    let if_down = |name: &String| (value > 0.5).then(|| name.clone());
                    if let Some(action) = action {
                        step.actions.get_or_insert_default().extend(if_down(action));
                    }
                    if let Some(control) = control {
                        held_column(step, control).extend(if_down(control));
                    }
                }
            }
        }
        Ok(())
    }

    fn add_state(&self, step: &mut Step, row: &Row) {
        let [values, valid, padding] = [&row.state, &row.valid, &row.padding].map(numbers);
        let value = |slot: usize| {
            let is_void =
                valid.get(slot) == Some(&Some(0.0)) || padding.get(slot) == Some(&Some(1.0));
            values.get(slot).copied().flatten().filter(|_| !is_void)
        };
        let named = |name: &str| value(self.state_slots.iter().position(|slot| slot == name)?);
        step.state = (!self.state_slots.is_empty())
            .then(|| (0..self.state_slots.len()).map(value).collect());
        // A simulator has no menus.
        let is_vizdoom = self.game == "doom" && self.is_gamewam();
        step.mode = named("is_gui_open")
            .map(|open| Mode::gui_if(open > 0.5))
            .or(is_vizdoom.then_some(Mode::Gameplay));
        if step.mode.is_some() {
            step.mode_confidence = 1.0;
            step.mode_source = Some(ENGINE.into());
        }
        let cursor = named("cursor_x").zip(named("cursor_y"));
        if let Some((x, y)) = cursor.filter(|_| step.mode == Some(Mode::Gui) && self.is_gamewam()) {
            let [width, height] = self.cursor.picture;
            let [across, down] = self.cursor.degrees_across;
            (step.cursor_x, step.cursor_y) = (Some(x / width), Some(y / height));
            step.cursor_dx = step.yaw_deg.map(|degrees| degrees / across);
            step.cursor_dy = step.pitch_deg.map(|degrees| degrees / down);
        }
    }
}

/// An export whose whole steps have been taken out still says which actions were not logged.
fn add_input_source(step: &mut Step, row: &Row) {
    let [_, is_inferred, is_missing] = numbers(&row.input_source)[..] else { return };
    if step.has_flag(flag::MISSING_INPUT) {
        return;
    }
    if is_missing == Some(1.0) {
        step.flags.push(flag::MISSING_INPUT.into());
    } else if is_inferred == Some(1.0) {
        let confidence = numbers(&row.input_confidence).first().copied().flatten();
        step.input_confidence = Some(confidence.unwrap_or(0.0).clamp(0.0, 1.0) as f32);
        step.flags.push(flag::INFERRED_INPUT.into());
    }
}

/// Rows say only what is held, so presses and releases are the changes from row to row.
fn fill_presses_and_releases(steps: &mut [Step]) {
    let controls = |step: &Step| -> BTreeSet<String> {
        let on_pad = step.pad_buttons.iter().flatten();
        step.keys.iter().chain(&step.buttons).chain(on_pad).cloned().collect()
    };
    let held = Vec::from_iter(steps.iter().map(controls));
    let nothing = BTreeSet::new();
    for (index, (step, now)) in steps.iter_mut().zip(&held).enumerate() {
        let before = index.checked_sub(1).map_or(&nothing, |before| &held[before]);
        step.pressed = now.difference(before).cloned().collect();
        step.released = now.difference(held.get(index + 1).unwrap_or(now)).cloned().collect();
    }
}

/// Reads back exported steps. Each must agree with its other columns, which programs may have edited.
fn exported_steps(rows: &[Row], action_names: &[String], timing: &Timing) -> Result<Vec<Step>> {
    let mut steps = Vec::<Step>::new();
    for (index, row) in rows.iter().enumerate() {
        let agrees = |step: &Step| {
            let stored = [&row.action, &row.mode, &row.state, &row.valid].map(numbers);
            let written = raw::vectors(step, action_names, stored[2].len());
            let is_as_written = |(stored, written): (Vec<Option<f64>>, Vec<f32>)| {
                let stored = stored.into_iter().map(|value| Some(value? as f32));
                stored.eq(written.into_iter().map(Some))
            };
            let elapsed_ns = timing.rate.start_ns(timing.ticks[index] - timing.ticks[0]);
            let due_ns = steps.first().map(|first| first.t_ns.saturating_add(elapsed_ns));
            stored.into_iter().zip(written).all(is_as_written)
                && due_ns.is_none_or(|due_ns| due_ns.abs_diff(step.t_ns) <= 1)
        };
        let step = row.step_json.as_deref().and_then(|json| raw::parse_step(json).ok());
        steps.push(step.filter(agrees).with_context(|| {
            format!(
                "row {index} has been changed since it was exported; take {STEP_COLUMN} out of its \
                 {INFO} to read its actions alone"
            )
        })?);
    }
    // These two flags held in the corpus that the steps came from, and are judged afresh.
    let is_own = |name: &String| ![flag::DUPLICATE, flag::OUT_OF_SYNC].contains(&name.as_str());
    steps.iter_mut().for_each(|step| step.flags.retain(is_own));
    Ok(steps)
}

/// Interprets an action's name. With `controls`, the name is known to be an action of their game.
fn meaning(name: &str, scale: f64, controls: Option<&Controls>) -> Meaning {
    let is_control =
        name.parse::<KeyCode>().is_ok_and(|key| key.is(name)) || PAD_BUTTONS.contains(&name);
    let button = name.strip_prefix("mouse_").filter(|name| Button::from_name(name).is_some());
    match (name, controls) {
        ("yaw" | "yaw_deg", _) => Meaning::Degrees { axis: 0, scale },
        ("pitch" | "pitch_deg", _) => Meaning::Degrees { axis: 1, scale },
        ("mouse_dx", _) => Meaning::Counts { axis: 0 },
        ("mouse_dy", _) => Meaning::Counts { axis: 1 },
        ("wheel", _) => Meaning::Wheel,
        (_, Some(controls)) => {
            Meaning::Held { action: Some(name.into()), control: controls.first_for(name).cloned() }
        }
        // A trigger's name is also that of an axis.
        _ if is_control && !name.ends_with("trigger") || button.is_some() => {
            Meaning::Held { action: None, control: Some(button.unwrap_or(name).into()) }
        }
        _ if MINECRAFT.split_whitespace().chain(VIZDOOM.split(' ')).any(|known| known == name) => {
            Meaning::Held { action: Some(name.into()), control: None }
        }
        _ => Meaning::Axis,
    }
}
