//! Minecraft's names for keys.

/// Minecraft names a key by its place on a US keyboard, as W3C codes do.
/// A name with no code, such as `scancode.0`, is kept as it is.
pub fn w3c_code(minecraft_name: &str) -> String {
    let Some(name) = minecraft_name.strip_prefix("key.keyboard.") else {
        return minecraft_name.into();
    };
    let irregular = match name {
        "apostrophe" => "Quote",
        "grave.accent" => "Backquote",
        "menu" => "ContextMenu",
        "left.win" => "MetaLeft",
        "right.win" => "MetaRight",
        "world.1" | "world.2" => "IntlBackslash",
        "unknown" => "Unidentified",
        _ => "",
    };
    match name.split('.').collect::<Vec<_>>()[..] {
        _ if !irregular.is_empty() => irregular.into(),
        [digit] if digit.parse::<u8>().is_ok() => format!("Digit{digit}"),
        [letter] if letter.len() == 1 => format!("Key{}", capitalised(letter)),
        [arrow @ ("up" | "down" | "left" | "right")] => format!("Arrow{}", capitalised(arrow)),
        [side @ ("left" | "right"), key] => capitalised(key) + &capitalised(side),
        ["keypad", key] => format!("Numpad{}", capitalised(key)),
        ref words => words.iter().map(|word| capitalised(word)).collect(),
    }
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minecraft_names_become_w3c_codes() {
        let names = "w 1 f3 space left.shift right.control left.bracket left up keypad.7 \
                     keypad.enter caps.lock page.up grave.accent left.win";
        let codes: Vec<_> =
            names.split(' ').map(|name| w3c_code(&format!("key.keyboard.{name}"))).collect();
        assert_eq!(
            codes.join(" "),
            "KeyW Digit1 F3 Space ShiftLeft ControlRight BracketLeft ArrowLeft ArrowUp Numpad7 \
             NumpadEnter CapsLock PageUp Backquote MetaLeft"
        );
        assert_eq!(w3c_code("scancode.0"), "scancode.0");
    }
}
