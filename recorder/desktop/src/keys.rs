//! Each platform numbers the keyboard's positions in its own way; recordings use W3C's names.

use keycode::{KeyMap, KeyMapping};

/// The same under every layout. A key that W3C has not named is called by its `number`.
pub fn code_of(platform: fn(u16) -> KeyMapping, number: u16) -> String {
    let code = KeyMap::try_from(platform(number)).ok().and_then(|key| key.code);
    code.map_or_else(|| format!("Keycode{number}"), |code| code.to_string())
}

/// Every platform's number for the key.
pub fn numbers_of(code: &str) -> anyhow::Result<KeyMap> {
    let key =
        code.parse().ok().and_then(|code| KeyMap::try_from(KeyMapping::Code(Some(code))).ok());
    key.ok_or_else(|| anyhow::anyhow!("{code} is not a key code"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_position_has_one_name_on_every_platform() {
        let names = [9, 10, 25, 50, 65, 105, 111, 133].map(|key| code_of(KeyMapping::Xkb, key));
        assert_eq!(
            names.join(" "),
            "Escape Digit1 KeyW ShiftLeft Space ControlRight ArrowUp MetaLeft"
        );
        let w = numbers_of("KeyW").unwrap();
        assert_eq!([w.xkb, w.evdev, w.win, w.mac], [25, 17, 0x11, 13]);
        assert_eq!(code_of(KeyMapping::Mac, 0), "KeyA");
    }
}
