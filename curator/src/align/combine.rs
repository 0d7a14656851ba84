//! Combines one step's picture with other steps' input, for resampling and for fixing sync.

use playtrace_schemas::{
    corpus::Step,
    recording::{Button, PAD_BUTTONS},
};

/// Returns what `step` says of its picture, with nothing of what the player then did.
pub fn without_input(step: &Step) -> Step {
    let zero = |value: Option<f64>| value.map(|_| 0.0);
    Step {
        step: step.step,
        t_ns: step.t_ns,
        frame_t_ns: step.frame_t_ns,
        actions: step.actions.as_ref().map(|_| Vec::new()),
        yaw_deg: zero(step.yaw_deg),
        pitch_deg: zero(step.pitch_deg),
        cursor_x: step.cursor_x,
        cursor_y: step.cursor_y,
        cursor_dx: zero(step.cursor_dx),
        cursor_dy: zero(step.cursor_dy),
        state: step.state.clone(),
        mode: step.mode,
        mode_confidence: step.mode_confidence,
        mode_source: step.mode_source.clone(),
        ..Step::default()
    }
}

/// Adds what is held in `source`. Axes are means, and `source` lasts for the part `weight` of
/// `step`. Presses and releases are left to the caller. Of inferred input, the least confidence holds.
pub fn add_held(step: &mut Step, source: &Step, weight: f64) {
    let confidences = step.input_confidence.into_iter().chain(source.input_confidence);
    step.input_confidence = confidences.reduce(f32::min);
    unite(&mut step.keys, &source.keys);
    unite(&mut step.buttons, &source.buttons);
    for (names, more) in
        [(&mut step.actions, &source.actions), (&mut step.pad_buttons, &source.pad_buttons)]
    {
        if let Some(more) = more {
            unite(names.get_or_insert_default(), more);
        }
    }
    if let Some(axes) = &source.pad_axes {
        let means = step.pad_axes.get_or_insert_with(|| vec![0.0; axes.len()]);
        means.iter_mut().zip(axes).for_each(|(mean, axis)| *mean += axis * weight as f32);
    }
}

/// Adds a `share` of the mouse's motion in `source`, in each of its units.
pub fn add_motion(step: &mut Step, source: &Step, share: f64) {
    step.mouse_dx += source.mouse_dx * share;
    step.mouse_dy += source.mouse_dy * share;
    for (total, part) in [
        (&mut step.yaw_deg, source.yaw_deg),
        (&mut step.pitch_deg, source.pitch_deg),
        (&mut step.cursor_dx, source.cursor_dx),
        (&mut step.cursor_dy, source.cursor_dy),
    ] {
        *total = total.map(|total| total + part.unwrap_or(0.0) * share);
    }
}

/// Returns the column that lists a key or a button of this name.
pub fn held_column<'a>(step: &'a mut Step, control: &str) -> &'a mut Vec<String> {
    if Button::from_name(control).is_some() {
        &mut step.buttons
    } else if PAD_BUTTONS.contains(&control) {
        step.pad_buttons.get_or_insert_default()
    } else {
        &mut step.keys
    }
}

pub fn insert_sorted(names: &mut Vec<String>, name: &str) {
    if let Err(index) = names.binary_search_by(|known| known.as_str().cmp(name)) {
        names.insert(index, name.into());
    }
}

/// Adds `more` to `names`, and leaves them sorted and distinct.
pub fn unite(names: &mut Vec<String>, more: &[String]) {
    names.extend_from_slice(more);
    names.sort();
    names.dedup();
}
