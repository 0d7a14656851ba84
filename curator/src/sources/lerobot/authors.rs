//! The GameWAM authors' two layouts of actions, in the terms of the built-in profiles.

pub const MINECRAFT: &str = "pitch yaw forward back left right jump sneak sprint attack use drop inventory \
                         hotbar.1 hotbar.2 hotbar.3 hotbar.4 hotbar.5 hotbar.6 hotbar.7 hotbar.8 hotbar.9";
pub const VIZDOOM: &str = "attack forward back left right sprint turn_left turn_right yaw";
pub const VIZDOOM_DEGREES: f64 = 10.0;

/// The same actions as [`VIZDOOM`], as the authors and as the engine name them.
const VIZDOOM_SYNONYMS: [&str; 2] = [
    "shoot move_forward move_backward strafe_left strafe_right speed turn_left turn_right turn_delta",
    "attack move_forward move_backward move_left move_right speed turn_left turn_right turn_left_right_delta",
];
const MINECRAFT_SYNONYMS: [&str; 1] = ["camera_pitch camera_yaw"];

pub struct AuthorsLayout {
    pub game: &'static str,
    /// The data set's actions, in its own order.
    pub names: Vec<String>,
    /// The degrees of a turn of 1.
    pub degrees: f64,
}

impl AuthorsLayout {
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
            let place_in =
                |all: &&str| all.split_whitespace().position(|it| it.eq_ignore_ascii_case(name));
            [layout].iter().chain(synonyms).find_map(place_in).map(|place| ours[place].to_owned())
        };
        // Such as `action_0`, `action_1` and so on.
        let stem = |name: &String| name.trim_end_matches(char::is_numeric).to_owned();
        let names = match actions.iter().all(|name| stem(name) == stem(&actions[0])) {
            true => ours.iter().map(|&name| name.into()).collect(),
            false => actions.iter().map(known).collect::<Option<_>>()?,
        };
        Some(Self { game, names, degrees })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_names_are_never_overruled_by_position() {
        let read = |names: &str| {
            let names = Vec::from_iter(names.split(' ').map(String::from));
            AuthorsLayout::recognise(&names, &["HEALTH".into()]).map(|it| it.names.join(" "))
        };
        assert_eq!(read("a_0 a_1 a_2 a_3 a_4 a_5 a_6 a_7 a_8").unwrap(), VIZDOOM);
        assert_eq!(read(VIZDOOM_SYNONYMS[0]).unwrap(), VIZDOOM);
        let reordered = "MOVE_LEFT MOVE_RIGHT ATTACK MOVE_FORWARD MOVE_BACKWARD SPEED TURN_LEFT TURN_RIGHT turn_delta";
        assert_eq!(
            read(reordered).unwrap(),
            "left right attack forward back sprint turn_left turn_right yaw"
        );
        assert_eq!(read(&reordered.replace("SPEED", "CROUCH")), None);
    }
}
