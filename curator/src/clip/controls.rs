//! Names a step's input in the words on a keyboard, a mouse or a gamepad.

use playtrace_schemas::corpus::Step;

/// A smaller deflection of a stick or a trigger moves nothing in most games.
const DEAD_ZONE: f32 = 0.3;

/// Returns a label for each control that is in use at any time within the step.
pub fn labels(step: &Step, pad_slots: &[String]) -> Vec<String> {
    let mut labels: Vec<String> = step.keys.iter().map(|code| key_label(code).into()).collect();
    labels.extend(step.buttons.iter().map(|button| format!("{button} click")));
    if step.wheel != 0.0 {
        labels.push(if step.wheel > 0.0 { "wheel up" } else { "wheel down" }.into());
    }
    labels.extend(step.pad_buttons.iter().flatten().map(|button| format!("pad {button}")));
    let axes = step.pad_axes.iter().flatten().zip(pad_slots);
    let deflected = axes.filter(|(value, _)| value.abs() > DEAD_ZONE);
    labels.extend(
        deflected
            .map(|(&value, slot)| format!("pad {slot} {}", if value > 0.0 { '+' } else { '−' })),
    );
    // Some sources log only what the input meant in the game.
    if labels.is_empty() {
        labels.extend(step.actions.iter().flatten().cloned());
    }
    labels
}

/// Returns an arrow for the direction in which the mouse moved, if it did.
pub fn mouse_arrow(step: &Step) -> Option<char> {
    const CLOCKWISE: [char; 8] = ['→', '↘', '↓', '↙', '←', '↖', '↑', '↗'];
    let eighths = step.mouse_dy.atan2(step.mouse_dx) / std::f64::consts::FRAC_PI_4;
    let has_moved = step.mouse_dx != 0.0 || step.mouse_dy != 0.0;
    has_moved.then(|| CLOCKWISE[(eighths.round() as i64).rem_euclid(8) as usize])
}

/// Shortens a W3C code such as `KeyW` or `Digit1` to what is printed on the key.
fn key_label(code: &str) -> &str {
    let short = ["Key", "Digit"].into_iter().find_map(|prefix| code.strip_prefix(prefix));
    short.filter(|rest| rest.len() == 1).unwrap_or(code)
}
