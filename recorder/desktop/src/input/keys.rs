//! Converts between each platform's key numbers and the W3C codes that recordings use.

use keycode::{KeyMap, KeyMapping};

/// Returns a key's code, whatever the layout. A key that W3C has not named is called by `number`.
pub fn key_code(platform: fn(u16) -> KeyMapping, number: u16) -> String {
    let code = KeyMap::try_from(platform(number)).ok().and_then(|key| key.code);
    code.map_or_else(|| format!("Keycode{number}"), |code| code.to_string())
}

/// Returns every platform's number for the key.
pub fn key_numbers(code: &str) -> anyhow::Result<KeyMap> {
    let key =
        code.parse().ok().and_then(|code| KeyMap::try_from(KeyMapping::Code(Some(code))).ok());
    key.ok_or_else(|| anyhow::anyhow!("{code} is not a key code"))
}

/// Whether an injector knows this W3C code.
pub fn can_inject(code: &str) -> bool {
    key_numbers(code).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_position_has_one_name_on_every_platform() {
        let names = [9, 10, 25, 50, 65, 105, 111, 133].map(|key| key_code(KeyMapping::Xkb, key));
        let expected = "Escape Digit1 KeyW ShiftLeft Space ControlRight ArrowUp MetaLeft";
        assert_eq!(names.join(" "), expected);
        let w = key_numbers("KeyW").unwrap();
        assert_eq!([w.xkb, w.evdev, w.win, w.mac], [25, 17, 0x11, 13]);
        assert_eq!(key_code(KeyMapping::Mac, 0), "KeyA");
    }
}
