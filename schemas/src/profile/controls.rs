//! What one tester's input means in a game.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Profile;
use crate::{
    KeyCode, Mode,
    event::{Button, PAD_BUTTONS},
};

pub const WHEEL_UP: &str = "wheel_up";
pub const WHEEL_DOWN: &str = "wheel_down";

/// A key, a button of the mouse or of a pad, or a direction of the wheel, named as in the corpus.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Control(String);

impl TryFrom<String> for Control {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let mut others = Button::ALL
            .map(Button::name)
            .into_iter()
            .chain(PAD_BUTTONS)
            .chain([WHEEL_UP, WHEEL_DOWN]);
        match others.find(|name| name.eq_ignore_ascii_case(text.trim())) {
            Some(name) => Ok(Self(name.into())),
            None => text.parse::<KeyCode>().map(|key| Self(key.into())).map_err(|refusal| {
                format!("{refusal}, or give a button such as left, south or {WHEEL_UP}")
            }),
        }
    }
}

/// One control, or a list of which any will do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Names")]
pub struct AnyOf(Vec<Control>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a key in quotes, as in \"W\" or \"1\", or a list of them")]
enum Names {
    One(String),
    Many(Vec<String>),
}

impl TryFrom<Names> for AnyOf {
    type Error = String;

    fn try_from(names: Names) -> Result<Self, String> {
        let names = match names {
            Names::One(name) => vec![name],
            Names::Many(names) => names,
        };
        names.into_iter().map(Control::try_from).collect::<Result<_, _>>().map(Self)
    }
}

impl AnyOf {
    fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|control| &control.0)
    }
}

/// The controls of each action, by the action's name.
pub type Bindings = BTreeMap<String, AnyOf>;

/// Degrees of yaw and of pitch for a count. One number stands for both.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Degrees")]
pub struct Sensitivity([f64; 2]);

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a number such as 0.15, or a pair for yaw and pitch")]
enum Degrees {
    Both(f64),
    Each([f64; 2]),
}

impl TryFrom<Degrees> for Sensitivity {
    type Error = &'static str;

    fn try_from(degrees: Degrees) -> Result<Self, Self::Error> {
        let each = match degrees {
            Degrees::Both(both) => [both; 2],
            Degrees::Each(each) => each,
        };
        let is_sane = each.iter().all(|degrees| degrees.abs() <= 360.0);
        is_sane.then_some(Self(each)).ok_or("a count turns by at most 360 degrees")
    }
}

/// Where one tester's settings differ from the profile's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Overrides {
    pub degrees_per_count: Option<Sensitivity>,
    pub menu_keys: Option<AnyOf>,
    pub bindings: Bindings,
}

/// A profile, with what it extends and one tester's overrides worked in.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Controls {
    /// Right and down are positive.
    pub degrees_per_count: Option<[f64; 2]>,
    /// The controls that open or close a menu or a chat.
    pub menu_keys: BTreeSet<String>,
    /// For each control, its actions.
    actions: BTreeMap<String, BTreeSet<String>>,
    gui_actions: BTreeMap<String, BTreeSet<String>>,
    bindings: Bindings,
}

impl Controls {
    /// A recording's own sensitivity outranks the profile's, and a tester's override outranks both.
    pub fn new(profile: &Profile, tester: &str, recorded_degrees: Option<f64>) -> Self {
        let layers: Vec<&Profile> = profile.base().into_iter().chain([profile]).collect();
        let merged = |field: fn(&Profile) -> &Bindings| -> Bindings {
            layers.iter().flat_map(|layer| field(layer).clone()).collect()
        };
        let own = profile.testers.get(tester).cloned().unwrap_or_default();
        let usual = merged(|p| &p.bindings);
        let mut bindings = usual.clone();
        // A tester who gives a key a new action takes it from its old one.
        let taken: BTreeSet<&String> = own.bindings.values().flat_map(AnyOf::names).collect();
        bindings.values_mut().for_each(|any| any.0.retain(|control| !taken.contains(&control.0)));
        bindings.extend(own.bindings.clone());

        let usual = by_control(&usual);
        let actions = by_control(&bindings);
        let rebound = |key: &String| -> Vec<String> {
            let Some(meaning) = usual.get(key) else { return vec![key.clone()] };
            let same = actions.iter().filter(|(_, actions)| !actions.is_disjoint(meaning));
            same.map(|(control, _)| control.clone()).collect()
        };
        let listed = layers
            .iter()
            .copied()
            .rev()
            .chain(Profile::built_in("generic"))
            .find_map(|layer| layer.menu_keys.as_ref());
        let mut menu_keys: BTreeSet<String> = match &own.menu_keys {
            Some(own) => own.names().cloned().collect(),
            None => listed.iter().flat_map(|keys| keys.names()).flat_map(rebound).collect(),
        };
        let chats = layers.iter().flat_map(|layer| &layer.chats);
        menu_keys.extend(chats.flat_map(|chat| chat.open.clone()).map(String::from));

        let usual = layers.iter().rev().find_map(|layer| layer.degrees_per_count);
        let degrees_per_count = (own.degrees_per_count.map(|own| own.0))
            .or(recorded_degrees.map(|degrees| [degrees; 2]))
            .or(usual.map(|usual| usual.0));
        let gui_actions = by_control(&merged(|p| &p.gui_bindings));
        Self { degrees_per_count, menu_keys, actions, gui_actions, bindings }
    }

    pub fn has_bindings(&self) -> bool {
        !self.actions.is_empty()
    }

    /// The control that is listed first for an action.
    pub fn first_for(&self, action: &str) -> Option<&String> {
        self.bindings.get(action)?.names().next()
    }

    pub fn actions_of(&self, control: &str, mode: Option<Mode>) -> impl Iterator<Item = &String> {
        let in_gui = self.gui_actions.get(control).filter(|_| mode == Some(Mode::Gui));
        in_gui.or(self.actions.get(control)).into_iter().flatten()
    }
}

fn by_control(bindings: &Bindings) -> BTreeMap<String, BTreeSet<String>> {
    let mut actions = BTreeMap::<_, BTreeSet<_>>::new();
    for (action, controls) in bindings {
        for control in controls.names() {
            actions.entry(control.clone()).or_default().insert(action.clone());
        }
    }
    actions
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEAM: &str = "name = 'minetest'\n[testers.lefty]\ndegrees_per_count = [0.4, -0.4]\n\
                        bindings = { forward = 'i', inventory = ['O', 'select'] }";

    fn controls(tester: &str, recorded: Option<f64>) -> Controls {
        Controls::new(&toml::from_str(TEAM).unwrap(), tester, recorded)
    }

    #[test]
    fn a_testers_own_keys_replace_the_usual_ones_and_take_the_menu_with_them() {
        let actions = |tester, key| -> Vec<String> {
            controls(tester, None).actions_of(key, None).cloned().collect()
        };
        assert_eq!([actions("", "KeyW"), actions("lefty", "KeyI")], [["forward"]; 2]);
        assert_eq!(
            (actions("", "KeyI"), actions("lefty", "KeyW")),
            (vec!["inventory".into()], vec![])
        );
        let opens = |tester, key| controls(tester, None).menu_keys.contains(key);
        assert!(opens("", "KeyI") && opens("lefty", "KeyO") && opens("lefty", "KeyT"));
        assert!(!opens("lefty", "KeyI"));
    }

    #[test]
    fn the_most_particular_sensitivity_wins() {
        let found = [("", None), ("", Some(0.1)), ("lefty", Some(0.1))]
            .map(|(tester, recorded)| controls(tester, recorded).degrees_per_count.unwrap());
        assert_eq!(found, [[0.2, 0.2], [0.1, 0.1], [0.4, -0.4]]);
    }

    #[test]
    fn mistakes_are_named() {
        for (text, remedy) in [
            ("bindings.jump = 'Spcae'", "\"Spcae\" is no key"),
            ("bindings.slot = 1", "in quotes"),
            ("degrees_per_count = '0,15'", "such as 0.15"),
            ("degrees_per_count = nan", "at most 360"),
            ("extends = 'quake'", "minecraft, minetest, doom, generic"),
            ("testers.a.binding = {}", "unknown field `binding`"),
        ] {
            let error = toml::from_str::<Profile>(&format!("name = 'x'\n{text}")).unwrap_err();
            assert!(error.to_string().contains(remedy), "{error}");
        }
    }
}
