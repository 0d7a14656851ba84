//! X's numbers for keys and buttons, and our names for them.

use anyhow::Result;
use keycode::KeyMapping;
use playtrace_schemas::recording::Button;

use super::server::Server;

const BUTTONS: [(u8, Button); 5] = [
    (1, Button::Left),
    (2, Button::Middle),
    (3, Button::Right),
    (8, Button::Back),
    (9, Button::Forward),
];
pub const WHEEL_AWAY: u8 = 4;
pub const WHEEL_TOWARD: u8 = 5;
pub const WHEEL_LEFT: u8 = 6;
pub const WHEEL_RIGHT: u8 = 7;

pub fn code_of(keycode: u8) -> String {
    crate::keys::code_of(KeyMapping::Xkb, keycode.into())
}

pub fn button_of(number: u8) -> Option<Button> {
    BUTTONS.iter().find(|(known, _)| *known == number).map(|(_, button)| *button)
}

pub fn number_of(button: Button) -> u8 {
    BUTTONS.iter().find(|(_, known)| *known == button).expect("every button is listed").0
}

/// Such as `fr`, or `us(dvorak)`.
pub fn layout(server: &Server) -> Result<Option<String>> {
    let Some(names) = server.text_property(server.root, "_XKB_RULES_NAMES")? else {
        return Ok(None);
    };
    Ok(match names.split('\0').collect::<Vec<_>>()[..] {
        [_rules, _model, layout, "", ..] => Some(layout.into()),
        [_rules, _model, layout, variant, ..] => Some(format!("{layout}({variant})")),
        _ => None,
    })
}
