//! The part of a plain video's frames that lies inside its black borders.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Rect, Size, profile::Region};

/// All fields are in pixels of the upright frame.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Crop {
    /// The size of the whole frame at the video's start.
    pub frame: Size,
    pub left: u32,
    pub top: u32,
    /// The size of the part that is kept.
    pub size: Size,
}

impl Crop {
    /// Returns the pixels to keep of a frame, which may have another size than the video's first.
    pub fn in_frame(self, frame: Size) -> Rect {
        let scaled = |pixels: u32, from: u32, to: u32| {
            (u64::from(pixels) * u64::from(to) / u64::from(from.max(1))).min(to.into()) as i32
        };
        let x = |pixels| scaled(pixels, self.frame.width, frame.width);
        let y = |pixels| scaled(pixels, self.frame.height, frame.height);
        Rect {
            left: x(self.left),
            top: y(self.top),
            right: x(self.left.saturating_add(self.size.width)),
            bottom: y(self.top.saturating_add(self.size.height)),
        }
    }

    /// Returns where a region of the whole frame lies in the cropped picture, if it is there at all.
    pub fn locate(self, region: Region) -> Option<Region> {
        let pixels = region.in_pixels(self.frame).within(self.in_frame(self.frame))?;
        Region::from_pixels(pixels, self.size)
    }
}

impl fmt::Display for Crop {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { frame, left, top, size } = self;
        write!(formatter, "{size} at ({left}, {top}) of {frame}")
    }
}
