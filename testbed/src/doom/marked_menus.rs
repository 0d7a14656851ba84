//! An add-on that stretches one graphic of each menu to the screen's corner, and marks it there.

use anyhow::{Context, Result};

use super::wad::{self, Patch};

/// A graphic that only one menu draws, and where Crispy Doom draws it on its 320x200 screen.
/// The testers keep out of other menus, and out of prompts, which have no graphic.
const GRAPHICS: [(&str, [i16; 2]); 7] = [
    ("M_DOOM", [94, 2]),
    ("M_EPISOD", [54, 38]),
    ("M_SKILL", [54, 38]),
    ("M_OPTTTL", [108, 15]),
    ("M_SFXVOL", [80, 64]),
    // The end of the lowest saved game's frame. The marks of the others are above the screen.
    ("M_LSRGHT", [259, 172]),
    ("HELP1", [0, 0]),
];
/// Its index in the palette.
const MAGENTA: u8 = 251;
const MARKER_SIDE: i16 = 5;

pub fn pwad(iwad: &[u8]) -> Result<Vec<u8>> {
    let mut lumps = Vec::new();
    for (name, [x, y]) in GRAPHICS {
        let patch = wad::lump(iwad, name).and_then(Patch::decode);
        let mut patch = patch.with_context(|| format!("Freedoom has no usable {name}"))?;
        for column in 0..MARKER_SIDE {
            patch.pixels.extend((0..MARKER_SIDE).map(|row| ([column - x, row - y], MAGENTA)));
        }
        lumps.push((name, patch.encode()));
    }
    Ok(wad::pwad(&lumps))
}
