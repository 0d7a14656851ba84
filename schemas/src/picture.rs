//! Sizes, rectangles and cursor images.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

/// A width and height in pixels, written `WxH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    const MIN_SIDE: u32 = 16;
    const MAX_SIDE: u32 = crate::limits::SIDE;

    pub const fn new(width: u32, height: u32) -> Self {
        Self { width, height }
    }

    pub fn pixels(self) -> usize {
        self.width as usize * self.height as usize
    }

    /// Reads a size, or a number as the side of a square, for `#[serde(deserialize_with)]`.
    pub fn or_square<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "a size such as \"128x96\", or a square's side")]
        enum Written {
            Side(u32),
            Size(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Side(side) => Ok(Self::new(side, side)),
            Written::Size(text) => text.parse().map_err(D::Error::custom),
        }
    }

    /// Writes a square as its side, for `#[serde(serialize_with)]`.
    pub fn side_if_square<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.width == self.height {
            true => self.width.serialize(serializer),
            false => self.serialize(serializer),
        }
    }

    /// The nearest size that 4:2:0 video can hold: both sides even.
    pub fn encodable(self) -> Self {
        let side = |side: u32| side.clamp(Self::MIN_SIDE, Self::MAX_SIDE).next_multiple_of(2);
        Self::new(side(self.width), side(self.height))
    }
}

/// Parses a size to make pictures at, which must therefore be encodable.
impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let size = text
            .split_once(['x', 'X', '×'])
            .and_then(|(w, h)| Some(Self::new(w.trim().parse().ok()?, h.trim().parse().ok()?)))
            .ok_or_else(|| format!("{text} is not a size; write it like 640x360"))?;
        if size != size.encodable() {
            return Err(format!(
                "video needs even sides from {} to {}; use {} instead of {text}",
                Self::MIN_SIDE,
                Self::MAX_SIDE,
                size.encodable()
            ));
        }
        Ok(size)
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Size> for String {
    fn from(size: Size) -> String {
        size.to_string()
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

/// Pixels from `left` and `top` up to, and not including, `right` and `bottom`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    pub left: i32,
    pub top: i32,
    pub right: i32,
    pub bottom: i32,
}

impl Rect {
    pub fn at([left, top]: [i32; 2], size: Size) -> Self {
        Self { left, top, right: left + size.width as i32, bottom: top + size.height as i32 }
    }

    pub fn origin(self) -> [i32; 2] {
        [self.left, self.top]
    }

    pub fn size(self) -> Size {
        Size::new((self.right - self.left).max(0) as u32, (self.bottom - self.top).max(0) as u32)
    }

    /// The part that is inside `frame`, measured from `frame`'s top left.
    pub fn within(self, frame: Self) -> Option<Self> {
        let part = Self {
            left: self.left.max(frame.left) - frame.left,
            top: self.top.max(frame.top) - frame.top,
            right: self.right.min(frame.right) - frame.left,
            bottom: self.bottom.min(frame.bottom) - frame.top,
        };
        (part.size().pixels() > 0).then_some(part)
    }
}

/// A cursor's shape, at the scale of the window that it was shown in.
#[derive(Clone, Debug, PartialEq)]
pub struct CursorImage {
    pub size: Size,
    /// The pixel of the image that sits on the pointer's position.
    pub hotspot: [u32; 2],
    /// Rows of premultiplied RGBA.
    pub rgba: Vec<u8>,
}

impl CursorImage {
    pub fn is_transparent(&self) -> bool {
        self.rgba.chunks_exact(4).all(|pixel| pixel[3] == 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_as_people_type_them() {
        for text in ["640x360", "640X360", "640×360", "640 x 360"] {
            assert_eq!(text.parse(), Ok(Size::new(640, 360)));
        }
    }

    #[test]
    fn an_odd_size_is_refused_with_the_nearest_good_one() {
        assert!("789x595".parse::<Size>().unwrap_err().contains("use 790x596"));
        assert!("0x0".parse::<Size>().unwrap_err().contains("use 16x16"));
        assert!("720p".parse::<Size>().unwrap_err().contains("640x360"));
    }
}
