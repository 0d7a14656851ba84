//! Reads and writes just enough of Doom's WAD archives and patch graphics to replace a graphic.

use std::collections::BTreeMap;

const WAD_HEADER_BYTES: usize = 12;
const DIRECTORY_ENTRY_BYTES: usize = 16;
const PATCH_HEADER_BYTES: usize = 8;
const END_OF_COLUMN: u8 = 0xFF;

pub fn lump<'a>(wad: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut entries = wad.get(u32_at(wad, 8)?..)?.chunks_exact(DIRECTORY_ENTRY_BYTES);
    let entry = entries.find(|entry| entry[8..] == padded(name))?;
    wad.get(u32_at(entry, 0)?..)?.get(..u32_at(entry, 4)?)
}

/// An add-on whose lumps replace the game's of the same names.
pub fn pwad(lumps: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut contents = Vec::new();
    let mut directory = Vec::new();
    for (name, lump) in lumps {
        directory.extend(u32_bytes(WAD_HEADER_BYTES + contents.len()));
        directory.extend(u32_bytes(lump.len()));
        directory.extend(padded(name));
        contents.extend_from_slice(lump);
    }
    let header = [*b"PWAD", u32_bytes(lumps.len()), u32_bytes(WAD_HEADER_BYTES + contents.len())];
    [header.concat(), contents, directory].concat()
}

/// A graphic of under 255 rows.
#[derive(Debug, PartialEq)]
pub struct Patch {
    /// Palette indices, by their column and row from the point that the graphic is drawn at.
    pub pixels: BTreeMap<[i16; 2], u8>,
}

impl Patch {
    pub fn decode(lump: &[u8]) -> Option<Self> {
        let field = |index: usize| Some(i16::from_le_bytes(*lump.get(2 * index..)?.first_chunk()?));
        let width = field(0)?;
        let left = -field(2)?;
        let top = -field(3)?;
        let mut pixels = BTreeMap::new();
        for column in 0..width {
            let mut posts = lump.get(u32_at(lump, PATCH_HEADER_BYTES + 4 * column as usize)?..)?;
            // A post is a run of opaque pixels, with a byte of padding at each end.
            while let [row, length, _, rest @ ..] = posts
                && *row != END_OF_COLUMN
            {
                let (colours, rest) = rest.split_at_checked(usize::from(*length))?;
                let positions = (top + i16::from(*row)..).map(|y| [left + column, y]);
                pixels.extend(positions.zip(colours.iter().copied()));
                posts = rest.get(1..)?;
            }
        }
        Some(Self { pixels })
    }

    pub fn encode(&self) -> Vec<u8> {
        let [(left, right), (top, bottom)] = [0, 1].map(|axis| {
            let positions = self.pixels.keys().map(|position| position[axis]);
            (positions.clone().min().unwrap_or(0), positions.max().unwrap_or(0))
        });
        let width = right - left + 1;
        let height = bottom - top + 1;
        let mut lump = [width, height, -left, -top].map(i16::to_le_bytes).concat();
        let mut posts = Vec::new();
        for x in left..=right {
            lump.extend(u32_bytes(PATCH_HEADER_BYTES + 4 * width as usize + posts.len()));
            let column: Vec<_> = self.pixels.range([x, top]..=[x, bottom]).collect();
            for run in column.chunk_by(|(above, _), (below, _)| above[1] + 1 == below[1]) {
                let ([_, y], _) = run[0];
                posts.extend([(y - top) as u8, run.len() as u8, 0]);
                posts.extend(run.iter().map(|(_, colour)| **colour).chain([0]));
            }
            posts.push(END_OF_COLUMN);
        }
        [lump, posts].concat()
    }
}

fn u32_at(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

fn u32_bytes(number: usize) -> [u8; 4] {
    (number as u32).to_le_bytes()
}

fn padded(name: &str) -> [u8; 8] {
    std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_graphic_with_holes_survives_a_wad() {
        let patch =
            Patch { pixels: [([-9, -4], 1), ([-9, -3], 2), ([-9, 7], 3), ([5, 0], 4)].into() };
        let wad = pwad(&[("OTHER", vec![7; 3]), ("M_DOOM", patch.encode())]);
        assert_eq!(lump(&wad, "M_DOOM").and_then(Patch::decode), Some(patch));
    }
}
