//! Recognises the GameWAM authors' two layouts, Minecraft and ViZDoom, and gives their actions the
//! names of the built-in profiles. The Minecraft layout gives the cursor's travel as degrees.

use playtrace_schemas::corpus::Step;
use serde_json::Value;

use crate::features::statistics::median;

/// Each layout's actions, in its order.
pub const MINECRAFT: &str = "pitch yaw forward back left right jump sneak sprint attack use drop inventory \
                         hotbar.1 hotbar.2 hotbar.3 hotbar.4 hotbar.5 hotbar.6 hotbar.7 hotbar.8 hotbar.9";
pub const VIZDOOM: &str = "attack forward back left right sprint turn_left turn_right yaw";
/// The degrees that a `yaw` of 1 turns in the ViZDoom layout.
pub const VIZDOOM_DEGREES: f64 = 10.0;
/// The size in whose pixels the authors' sets give the cursor, unless a set says otherwise.
pub const MINECRAFT_PICTURE: [f64; 2] = [640.0, 360.0];
/// The degrees that stand for one pixel of the cursor's travel.
pub const DEGREES_PER_PIXEL: f64 = 0.15;

/// The same actions as [`VIZDOOM`], as the authors and as the engine name them.
const VIZDOOM_SYNONYMS: [&str; 2] = [
    "shoot move_forward move_backward strafe_left strafe_right speed turn_left turn_right turn_delta",
    "attack move_forward move_backward move_left move_right speed turn_left turn_right turn_left_right_delta",
];
const MINECRAFT_SYNONYMS: [&str; 1] = ["camera_pitch camera_yaw"];

pub struct GameWamLayout {
    pub game: &'static str,
    /// The data set's actions, in its own order.
    pub names: Vec<String>,
    /// The degrees that a turn of 1 stands for.
    pub degrees: f64,
}

impl GameWamLayout {
    /// Names decide the order. Only a data set whose names say nothing is read by position.
    pub fn recognise(actions: &[String], state: &[String]) -> Option<Self> {
        let has_state = |name: &str| state.iter().any(|slot| slot == name);
        let (game, layout, synonyms, degrees) = match actions.len() {
            22 if has_state("is_gui_open") => {
                ("minecraft", MINECRAFT, &MINECRAFT_SYNONYMS[..], 1.0)
            }
            9 if has_state("HEALTH") => ("doom", VIZDOOM, &VIZDOOM_SYNONYMS[..], VIZDOOM_DEGREES),
            _ => return None,
        };
        let ours: Vec<&str> = layout.split_whitespace().collect();
        let known = |name: &String| {
            let index_in = |list: &&str| {
                list.split_whitespace().position(|known| known.eq_ignore_ascii_case(name))
            };
            [layout].iter().chain(synonyms).find_map(index_in).map(|index| ours[index].to_owned())
        };
        // Names such as `action_0` and `action_1` share a stem, and so say nothing.
        let stem = |name: &String| name.trim_end_matches(char::is_numeric).to_owned();
        let names = match actions.iter().all(|name| stem(name) == stem(&actions[0])) {
            true => ours.iter().map(|&name| name.into()).collect(),
            false => actions.iter().map(known).collect::<Option<_>>()?,
        };
        Some(Self { game, names, degrees })
    }
}

#[derive(Debug)]
pub struct CursorUnits {
    /// The picture's size, in the pixels of `cursor_x` and `cursor_y`.
    pub picture: [f64; 2],
    /// The yaw and pitch that take the cursor across the picture.
    pub degrees_across: [f64; 2],
    /// Whether the set was converted from VPT's logs.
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
            let x = ratio(|step| step.cursor_x, pair[0].cursor_dx);
            [x, ratio(|step| step.cursor_y, pair[0].cursor_dy)]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_names_are_never_overruled_by_position() {
        let read = |names: &str| {
            let names = Vec::from_iter(names.split(' ').map(String::from));
            Some(GameWamLayout::recognise(&names, &["HEALTH".into()])?.names.join(" "))
        };
        assert_eq!(read("a_0 a_1 a_2 a_3 a_4 a_5 a_6 a_7 a_8").unwrap(), VIZDOOM);
        assert_eq!(read(VIZDOOM_SYNONYMS[0]).unwrap(), VIZDOOM);
        let reordered = "MOVE_LEFT MOVE_RIGHT ATTACK MOVE_FORWARD MOVE_BACKWARD SPEED TURN_LEFT TURN_RIGHT turn_delta";
        let ours = "left right attack forward back sprint turn_left turn_right yaw";
        assert_eq!(read(reordered).unwrap(), ours);
        assert_eq!(read(&reordered.replace("SPEED", "CROUCH")), None);
    }
}
