//! Draws the icon of each state. Each has its own shape as well as its own colour.

use tray_icon::Icon;

use crate::status::State;

const SIDE: u32 = 64;
const WHITE: [u8; 3] = [255; 3];

pub fn draw(state: State) -> Icon {
    let colour = match state {
        State::Waiting => [0x6b, 0x75, 0x85],
        State::Recording => [0xd9, 0x2b, 0x2b],
        State::Paused => [0x1f, 0x6c, 0xbd],
        State::Trouble => [0xe0, 0x8a, 0x00],
    };
    let mut rgba = Vec::new();
    for index in 0..SIDE * SIDE {
        let centred = |pixel: u32| (2 * pixel + 1) as f32 / SIDE as f32 - 1.0;
        let (x, y) = (centred(index % SIDE), centred(index / SIDE));
        let opacity = ((1.0 - x.hypot(y)) * SIDE as f32 / 2.0).clamp(0.0, 1.0);
        rgba.extend(if is_in_symbol(state, x, y) { WHITE } else { colour });
        rgba.push((255.0 * opacity) as u8);
    }
    Icon::from_rgba(rgba, SIDE, SIDE).expect("there are four bytes for each pixel")
}

/// Coordinates run from -1 to 1, rightward and downward.
fn is_in_symbol(state: State, x: f32, y: f32) -> bool {
    match state {
        State::Waiting => (0.36..0.56).contains(&x.hypot(y)),
        State::Recording => x.hypot(y) < 0.36,
        State::Paused => (0.12..0.4).contains(&x.abs()) && y.abs() < 0.5,
        State::Trouble => {
            x.abs() < 0.14 && ((-0.62..0.16).contains(&y) || (0.34..0.62).contains(&y))
        }
    }
}
