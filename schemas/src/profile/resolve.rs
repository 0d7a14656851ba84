//! The one way to find a game's profile: built-in, then the team's, then the one that a flag gives.

use super::{BUILT_IN, BuiltIn, Profile};

/// All that is known of which game it is.
#[derive(Clone, Copy, Debug, Default)]
pub struct GameIdentity<'a> {
    /// Names that the game or its program goes by. The first has the most weight.
    pub names: &'a [&'a str],
    /// The class and the executable of its window.
    pub programs: &'a [&'a str],
    /// The title of its window.
    pub title: &'a str,
}

impl<'a> GameIdentity<'a> {
    pub fn named(names: &'a [&'a str]) -> Self {
        Self { names, ..Self::default() }
    }

    /// The profiles that are for this game, the best match first.
    pub fn matches<'p>(&self, profiles: &'p [Profile]) -> Vec<&'p Profile> {
        let by_name = self.names.iter().flat_map(|name| profiles.iter().filter(|p| p.is_for(name)));
        let by_window = profiles.iter().filter(|profile| {
            self.programs.iter().any(|program| profile.describes(program, self.title))
        });
        by_name.chain(by_window).collect()
    }
}

/// Combines every profile that is for `game`: the built-in ones, then those of `team`, then `flag`.
///
/// Chats, masks and `mute` are only ever added. Any other setting comes from `flag` if it has it, or else
/// from the best match in `team`, where an earlier profile beats a later one. If nothing matches,
/// the result has only a name.
///
/// ```
/// use playtrace_schemas::profile::{GameIdentity, Profile, resolve};
///
/// let window = GameIdentity { programs: &["Minetest"], ..GameIdentity::default() };
/// let profile = resolve(&window, &[], Some(&Profile::named("our mod")));
/// assert!(profile.name == "our mod" && profile.knows_chats());
/// ```
pub fn resolve(game: &GameIdentity, team: &[Profile], flag: Option<&Profile>) -> Profile {
    let mut names: Vec<&str> = flag.iter().map(|flag| &*flag.name).collect();
    names.extend(game.names);
    let built_in = GameIdentity { names: &names, ..*game }.matches(&*BUILT_IN);
    // A team's profile that has no programs is found by its name.
    let mut listed = GameIdentity { names: &names, ..*game }.matches(team);
    let other_names: Vec<&str> = built_in
        .iter()
        .map(|profile| &*profile.name)
        .chain(game.programs.iter().copied())
        .collect();
    listed.extend(GameIdentity::named(&other_names).matches(team));

    let given: Vec<&Profile> = flag.into_iter().chain(listed.iter().copied()).collect();
    let mut resolved = listed.first().map_or_else(Profile::default, |best| (*best).clone());
    if let Some(flag) = flag {
        resolved.override_with(flag);
    }
    let base = resolved.base().or(listed.first().and_then(|best| best.base()));
    let base = base.or(built_in.first().copied());
    resolved.extends = base.map(|base| BuiltIn(base.name.clone()));
    if given.is_empty() {
        resolved.name = default_name(game, base);
    }

    resolved.chats.clear();
    resolved.masks.clear();
    let bases = given.iter().flat_map(|layer| [layer.base(), Profile::built_in(&layer.name)]);
    for layer in built_in.into_iter().chain(bases.flatten()).chain(given.iter().rev().copied()) {
        resolved.add_privacy_rules(layer);
    }
    resolved
}

/// The name is never the title, which can hold a server's or a document's name.
fn default_name(game: &GameIdentity, built_in: Option<&Profile>) -> String {
    let program = || game.programs.first().unwrap_or(&"unknown").to_lowercase();
    let name = game.names.first().map_or_else(program, |name| (*name).into());
    match built_in {
        // The curator could not tell which game `javaw` was.
        Some(built_in) if game.names.is_empty() && !built_in.is_for(&name) => built_in.name.clone(),
        _ => name,
    }
}

impl Profile {
    /// Adds each chat and mask of `other` that this profile lacks, and its `mute`.
    fn add_privacy_rules(&mut self, other: &Self) {
        self.mute |= other.mute;
        for chat in &other.chats {
            if !self.chats.iter().any(|known| known.covers(chat)) {
                self.chats.push(chat.clone());
            }
        }
        for mask in &other.masks {
            if !self.masks.contains(mask) {
                self.masks.push(*mask);
            }
        }
    }

    fn override_with(&mut self, newer: &Self) {
        let newer = newer.clone();
        self.name = newer.name;
        self.build = newer.build.or(self.build.take());
        self.extends = newer.extends.or(self.extends.take());
        self.detect_typing = newer.detect_typing.or(self.detect_typing);
        self.degrees_per_count = newer.degrees_per_count.or(self.degrees_per_count);
        self.menu_keys = newer.menu_keys.or(self.menu_keys.take());
        self.bindings.extend(newer.bindings);
        self.gui_bindings.extend(newer.gui_bindings);
        self.testers.extend(newer.testers);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Controls;

    const TOP: &str = "masks = [{ left = 0, top = 0, right = 1, bottom = 0.1 }]";
    const BOTTOM: &str = "masks = [{ left = 0, top = 0.9, right = 1, bottom = 1 }]";
    const CHAT: &str = "chats = [{ open = ['Y'], close = ['Enter'] }]";

    fn profile(lines: &[&str]) -> Profile {
        toml::from_str(&lines.join("\n")).unwrap()
    }

    fn window<'a>(programs: &'a [&'a str], title: &'a str) -> GameIdentity<'a> {
        GameIdentity { names: &[], programs, title }
    }

    fn opens_chat(profile: &Profile, code: &str) -> bool {
        profile.chats.iter().flat_map(|chat| &chat.open).any(|key| key.is(code))
    }

    #[test]
    fn a_window_gets_its_built_in_profile_under_a_name_that_the_curator_knows() {
        for (program, title, name, has_chat) in [
            ("Minetest", "", "minetest", true),
            ("crispy-doom", "", "crispy-doom", true),
            ("javaw.exe", "Minecraft* 1.21", "minecraft", true),
            ("javaw", "Eclipse", "javaw", false),
        ] {
            let resolved = resolve(&window(&[program], title), &[], None);
            assert_eq!((&*resolved.name, opens_chat(&resolved, "KeyT")), (name, has_chat));
            assert_eq!(resolve(&GameIdentity::named(&[name]), &[], None).chats, resolved.chats);
        }
    }

    #[test]
    fn no_layer_takes_a_chat_or_a_mask_from_another() {
        let team =
            [profile(&["name = 'doom'", BOTTOM]), profile(&["name = 'minetest'", TOP, CHAT])];
        let flag = profile(&["name = 'ours'", "extends = 'generic'", "chats = []", BOTTOM]);
        let resolved = resolve(&window(&["luanti"], ""), &team, Some(&flag));
        assert_eq!(resolved.name, "ours");
        assert!(opens_chat(&resolved, "KeyT") && opens_chat(&resolved, "KeyY"));
        assert_eq!(resolved.masks, [team[1].masks[0], flag.masks[0]]);
    }

    #[test]
    fn other_settings_come_from_the_last_layer_that_has_them() {
        let team = [
            profile(&["name = 'minetest'", "degrees_per_count = 0.3", "bindings.jump = 'J'"]),
            profile(&["name = 'older'", "programs = ['minetest']", "bindings.drop = 'X'", TOP]),
        ];
        let flag = profile(&["name = 'ours'", "degrees_per_count = 0.4", "detect_typing = false"]);
        let resolved = resolve(&GameIdentity::named(&["minetest"]), &team, Some(&flag));
        let controls = Controls::new(&resolved, "", None);
        assert_eq!(controls.degrees_per_count, Some([0.4; 2]));
        let keys = ["jump", "drop"].map(|action| controls.first_for(action).unwrap().clone());
        assert_eq!(keys, ["KeyJ", "KeyQ"]);
        assert!(!resolved.detects_typing() && resolved.masks.len() == 1);
    }

    #[test]
    fn a_teams_copy_of_a_built_in_chat_adds_nothing() {
        let copy =
            "chats = [{ open = ['T', 'Slash'], close = ['Enter', 'NumpadEnter', 'Escape'] }]";
        let team = [profile(&["name = 'minetest'", copy])];
        let resolved = resolve(&GameIdentity::named(&["minetest"]), &team, None);
        assert_eq!(resolved.chats, Profile::built_in("minetest").unwrap().chats);
    }

    #[test]
    fn an_unknown_game_has_only_its_name() {
        let resolved = resolve(&GameIdentity::named(&["Quake", "quakespasm"]), &[], None);
        assert_eq!(resolved, Profile::named("Quake"));
        assert!(resolved.detects_typing() && !resolved.knows_chats());
    }

    #[test]
    fn a_profile_without_the_optional_settings_is_stored_without_them() {
        let json = serde_json::to_value(profile(&["name = 'a'", CHAT])).unwrap();
        assert_eq!(json["chats"], serde_json::json!([{"open": ["KeyY"], "close": ["Enter"]}]));
        assert!(json.get("detect_typing").is_none());
    }
}
