//! Names Windows' virtual keys, which other recorders log. They depend on the keyboard layout, and
//! no log says which that was, so they are placed as on a US keyboard.

use playtrace_schemas::recording::EventKind;

pub fn event(virtual_key: u16, down: bool) -> EventKind {
    EventKind::Key { code: code(virtual_key), down }
}

/// Returns the W3C code, or `None` for what is outside a keyboard's main blocks, such as a media key.
pub fn known_code(virtual_key: u16) -> Option<String> {
    let nth =
        |first: u16, names: &'static str| names.split(' ').nth(usize::from(virtual_key - first));
    let name = match virtual_key {
        0x30..=0x39 => return Some(format!("Digit{}", virtual_key - 0x30)),
        0x41..=0x5a => return Some(format!("Key{}", char::from(virtual_key as u8))),
        0x60..=0x69 => return Some(format!("Numpad{}", virtual_key - 0x60)),
        0x70..=0x87 => return Some(format!("F{}", virtual_key - 0x6f)),
        0x08..=0x09 => nth(0x08, "Backspace Tab"),
        0x0d => Some("Enter"),
        // A modifier with no side is taken for the left one.
        0x10..=0x14 => nth(0x10, "ShiftLeft ControlLeft AltLeft Pause CapsLock"),
        0x1b => Some("Escape"),
        0x20..=0x28 => {
            nth(0x20, "Space PageUp PageDown End Home ArrowLeft ArrowUp ArrowRight ArrowDown")
        }
        0x2c..=0x2e => nth(0x2c, "PrintScreen Insert Delete"),
        0x5b..=0x5d => nth(0x5b, "MetaLeft MetaRight ContextMenu"),
        0x6a..=0x6f => nth(
            0x6a,
            "NumpadMultiply NumpadAdd NumpadComma NumpadSubtract NumpadDecimal NumpadDivide",
        ),
        0x90..=0x91 => nth(0x90, "NumLock ScrollLock"),
        0xa0..=0xa5 => nth(0xa0, "ShiftLeft ShiftRight ControlLeft ControlRight AltLeft AltRight"),
        0xba..=0xc0 => nth(0xba, "Semicolon Equal Comma Minus Period Slash Backquote"),
        0xdb..=0xde => nth(0xdb, "BracketLeft Backslash BracketRight Quote"),
        0xe2 => Some("IntlBackslash"),
        _ => None,
    };
    name.map(String::from)
}

/// Returns the key's W3C code, or else a name made of its number.
fn code(virtual_key: u16) -> String {
    known_code(virtual_key).unwrap_or_else(|| format!("Vk{virtual_key}"))
}

#[cfg(test)]
mod tests {
    use playtrace_schemas::KeyCode;

    use super::*;

    #[test]
    fn every_name_is_a_w3c_code() {
        let codes = [87, 49, 16, 161, 162, 39, 111, 121, 192, 222, 179].map(code).join(" ");
        assert_eq!(
            codes,
            "KeyW Digit1 ShiftLeft ShiftRight ControlLeft ArrowRight NumpadDivide F10 Backquote Quote Vk179"
        );
        for name in (0..256).filter_map(known_code) {
            assert!(name.parse::<KeyCode>().unwrap().is(&name));
        }
    }
}
