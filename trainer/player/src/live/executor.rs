//! Turns a policy's inputs into key presses and mouse motion.

use anyhow::Result;
use playtrace_desktop::Injector;
use playtrace_schemas::{
    protocol::policy::{WHEEL_AWAY, WHEEL_TOWARD},
    recording::{Button, PAD_BUTTONS},
};

/// Tells whether pressing a key, while the others are down, completes a hotkey.
pub type IsHotkey<'a> = &'a dyn Fn(&str, &[String]) -> bool;

/// Sends the changes between one step's input and the next. When dropped, it releases every key.
pub struct ActionExecutor<'a> {
    injector: Box<dyn Injector>,
    is_hotkey: IsHotkey<'a>,
    down: Vec<String>,
    /// The part of a count that has not been sent.
    remainder: [f32; 2],
}

impl<'a> ActionExecutor<'a> {
    pub fn new(injector: Box<dyn Injector>, is_hotkey: IsHotkey<'a>) -> Self {
        Self { injector, is_hotkey, down: Vec::new(), remainder: [0.0; 2] }
    }

    /// Holds `wanted` and nothing else, and returns how many presses and wheel notches that took.
    /// Clicks and the wheel are skipped with the pointer off the game, where they would go astray.
    pub fn hold(&mut self, wanted: &[String], points_at_game: bool) -> Result<usize> {
        let mut presses = 0;
        while let Some(index) = self.down.iter().position(|held| !wanted.contains(held)) {
            let held = self.down.remove(index);
            self.send(&held, false)?;
        }
        for name in wanted.iter().filter(|name| can_press(name)) {
            let notches = i32::from(name == WHEEL_AWAY) - i32::from(name == WHEEL_TOWARD);
            let needs_pointer = notches != 0 || Button::from_name(name).is_some();
            // A key that is held repeats, so a modifier that comes after it counts too.
            let all = [&self.down[..], std::slice::from_ref(name)].concat();
            let is_unsafe =
                all.iter().any(|key| (self.is_hotkey)(key, &all) || leaves_the_game(key, &all));
            if self.down.contains(name) || is_unsafe || needs_pointer && !points_at_game {
                continue;
            }
            if notches == 0 {
                self.down.push(name.clone());
                self.send(name, true)?;
            } else {
                self.injector.wheel(notches)?;
            }
            presses += 1;
        }
        Ok(presses)
    }

    /// Moves the mouse, and returns whether the motion so far came to a whole count.
    pub fn move_by(&mut self, counts: [f32; 2]) -> Result<bool> {
        let due = [0, 1].map(|axis| self.remainder[axis] + counts[axis]);
        let [dx, dy] = due.map(|counts| counts.round() as i16);
        self.remainder = due.map(|counts| counts - counts.round());
        if [dx, dy] != [0; 2] {
            self.injector.motion(dx, dy)?;
        }
        Ok([dx, dy] != [0; 2])
    }

    fn send(&mut self, name: &str, down: bool) -> Result<()> {
        match Button::from_name(name) {
            Some(button) => self.injector.button(button, down),
            None => self.injector.key(name, down),
        }
    }
}

impl Drop for ActionExecutor<'_> {
    fn drop(&mut self) {
        for held in std::mem::take(&mut self.down) {
            // A release that fails must not keep the other keys down.
            let _ = self.send(&held, false);
        }
    }
}

/// Whether `name` can be injected. A gamepad's buttons go to the pad, and a corpus may have keys
/// that we lack.
pub fn can_press(name: &str) -> bool {
    let is_mouse = Button::from_name(name).is_some() || [WHEEL_AWAY, WHEEL_TOWARD].contains(&name);
    is_mouse || !PAD_BUTTONS.contains(&name) && playtrace_desktop::can_inject(name)
}

/// Whether the desktop, and not the game, would take this key while `down` are held.
fn leaves_the_game(code: &str, down: &[String]) -> bool {
    let held = |modifier: &str| down.iter().any(|held| held.starts_with(modifier));
    let is_function = code.strip_prefix('F').is_some_and(|number| number.parse::<u8>().is_ok());
    let is_modifier = ["Alt", "Control", "Shift"].iter().any(|name| code.starts_with(name));
    code.starts_with("Meta")
        || ["PrintScreen", "Power", "Sleep"].contains(&code)
        || held("Alt") && (is_function || ["Tab", "Escape", "Space"].contains(&code))
        || held("Control") && (code == "Escape" || held("Alt") && !is_modifier)
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Sender, channel};

    use super::*;

    struct FakeInjector(Sender<String>);

    impl Injector for FakeInjector {
        fn key(&mut self, code: &str, down: bool) -> Result<()> {
            Ok(self.0.send(format!("{}{code}", if down { '+' } else { '-' }))?)
        }

        fn button(&mut self, button: Button, down: bool) -> Result<()> {
            self.key(button.name(), down)
        }

        fn motion(&mut self, dx: i16, dy: i16) -> Result<()> {
            Ok(self.0.send(format!("{dx},{dy}"))?)
        }

        fn wheel(&mut self, notches: i32) -> Result<()> {
            Ok(self.0.send(format!("wheel{notches}"))?)
        }
    }

    fn sent(act: impl FnOnce(&mut ActionExecutor)) -> String {
        let (sender, log) = channel();
        act(&mut ActionExecutor::new(Box::new(FakeInjector(sender)), &|code, _| code == "KeyP"));
        log.iter().collect::<Vec<_>>().join(" ")
    }

    fn hold(executor: &mut ActionExecutor, names: &str, points_at_game: bool) {
        let names: Vec<String> = names.split(' ').map(String::from).collect();
        executor.hold(&names, points_at_game).unwrap();
    }

    #[test]
    fn only_changes_are_sent_and_all_comes_up_at_the_end() {
        let log = sent(|executor| {
            hold(executor, "KeyW left south", true);
            hold(executor, "KeyA KeyW wheel_toward", true);
        });
        assert_eq!(log, "+KeyW +left -left +KeyA wheel-1 -KeyW -KeyA");
    }

    #[test]
    fn nothing_is_pressed_that_would_reach_beyond_the_game() {
        let names = "AltLeft F4 KeyP MetaLeft NoSuchKey Tab left wheel_away";
        assert_eq!(sent(|executor| hold(executor, names, false)), "+AltLeft -AltLeft");
        assert_eq!(sent(|executor| hold(executor, "Tab AltLeft", true)), "+Tab -Tab");
    }

    #[test]
    fn fractions_of_a_count_add_up() {
        let log = sent(|executor| (0..5).for_each(|_| drop(executor.move_by([0.4, -2.0]))));
        assert_eq!(log, "0,-2 1,-2 0,-2 1,-2 0,-2");
    }
}
