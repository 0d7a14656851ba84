//! The cursor of the GameWAM authors' Minecraft layout, in which travel is given as degrees.

use playtrace_schemas::corpus::Step;
use serde_json::Value;

use crate::features::statistics::median;

/// The size in whose pixels their sets give the cursor, unless one says otherwise.
pub const MINECRAFT_PICTURE: [f64; 2] = [640.0, 360.0];
/// What a pixel of the cursor's travel is given as.
pub const DEGREES_PER_PIXEL: f64 = 0.15;

#[derive(Debug)]
pub struct CursorUnits {
    /// The picture's size, in the pixels of `cursor_x` and `cursor_y`.
    pub picture: [f64; 2],
    /// The yaw and pitch that take the cursor across the picture.
    pub degrees_across: [f64; 2],
    /// The set was converted from VPT's logs.
    is_from_vpt: bool,
}

impl CursorUnits {
    /// `schema` is the `minecraft_state_schema` of `info.json`, or null.
    pub fn from_schema(schema: &Value) -> Self {
        let positive = |value: &Value| value.as_f64().filter(|number| *number > 0.0);
        let size = |value: &Value| Some([positive(&value[0])?, positive(&value[1])?]);
        let source = &schema["cursor_source"];
        let picture = size(&schema["cursor_reference_size"]).unwrap_or(MINECRAFT_PICTURE);
        let window = size(&source["coordinate_size"]);
        let [width, height] = window.or(size(&source["render_size"])).unwrap_or(picture);
        let per_pixel = |name: &str| positive(&source[name]).unwrap_or(DEGREES_PER_PIXEL);
        let degrees_across =
            [width * per_pixel("yaw_deg_per_pixel"), height * per_pixel("pitch_deg_per_pixel")];
        Self { picture, degrees_across, is_from_vpt: window.is_some() }
    }

    /// VPT's recorder divides a GUI's motion by Minecraft's GUI scale, which the converted sets do
    /// not state. The positions show it: each is the one before plus that step's travel.
    pub fn restore_gui_scale(&self, steps: &mut [Step]) {
        let ratios = steps.windows(2).flat_map(|pair| {
            let ratio = |position: fn(&Step) -> Option<f64>, travel: Option<f64>| {
                Some((position(&pair[1])? - position(&pair[0])?) / travel?)
            };
            [ratio(|it| it.cursor_x, pair[0].cursor_dx), ratio(|it| it.cursor_y, pair[0].cursor_dy)]
        });
        let ratios = ratios.flatten().filter(|ratio| (0.5..4.5).contains(ratio));
        let Some(scale) = median(ratios).filter(|_| self.is_from_vpt).map(f64::round) else {
            return;
        };
        for step in steps {
            step.cursor_dx = step.cursor_dx.map(|travel| travel * scale);
            step.cursor_dy = step.cursor_dy.map(|travel| travel * scale);
        }
    }
}
