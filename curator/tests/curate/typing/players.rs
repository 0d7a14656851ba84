//! Simulated players of several genres. Each function plays for a moment.

use super::script::Script;

pub type Player = fn(&mut Script);

pub const GENRES: [(&str, Player); 8] = [
    ("shooter", shooter),
    ("moba", moba),
    ("strategy", strategy),
    ("fighting", fighting),
    ("rhythm", rhythm),
    ("roguelike", roguelike),
    ("platformer", platformer),
    ("role-playing", role_playing),
];

const WASD: [&str; 6] = ["KeyW", "KeyW", "KeyW", "KeyA", "KeyS", "KeyD"];
const HOTBAR: [&str; 8] =
    ["Digit1", "Digit1", "Digit2", "Digit2", "Digit3", "Digit4", "Digit5", "Digit6"];

pub fn play(player: Player, seconds: f64, seed: u64) -> Script {
    let mut script = Script::new(seed);
    while script.now < seconds {
        player(&mut script);
    }
    script
}

fn shooter(script: &mut Script) {
    match script.any(&[0, 0, 0, 0, 1, 1, 2, 2, 2, 3, 4]) {
        0 => {
            let key = script.any(&WASD);
            script.hold(key, 0.3..1.5);
            script.move_mouse(0.3..1.5);
        }
        1 => {
            script.move_mouse(0.1..0.5);
            script.tap("left", 0.15..0.4);
        }
        2 => {
            let keys = ["KeyR", "KeyE", "KeyE", "KeyF", "KeyQ", "KeyC", "KeyG", "Space", "Space"];
            script.tap_any(&keys, 0.15..0.8);
        }
        3 => (0..script.any(&[1, 1, 2, 3])).for_each(|_| script.tap_any(&HOTBAR, 0.15..0.7)),
        _ => ["KeyA", "KeyD", "KeyA", "KeyD"].iter().for_each(|key| script.tap(key, 0.15..0.3)),
    }
}

fn moba(script: &mut Script) {
    script.move_mouse(0.1..0.5);
    script.tap("right", 0.13..0.3);
    if script.chance(0.15) {
        let keys = ["KeyQ", "KeyQ", "KeyW", "KeyW", "KeyE", "KeyE", "KeyR", "KeyD", "KeyF"];
        (0..script.any(&[1, 1, 2, 3, 4])).for_each(|_| script.tap_any(&keys, 0.13..0.4));
    } else if script.chance(0.04) {
        script.tap_any(&["Digit1", "Digit2", "Digit4", "KeyB", "KeyP", "Tab", "KeyS"], 0.2..1.0);
    }
}

fn strategy(script: &mut Script) {
    let orders: [&[&str]; 9] = [
        &["Digit1", "KeyA"],
        &["Digit2", "Digit2"],
        &["Digit1", "Digit2", "Digit1", "Digit2"],
        &["Digit4", "KeyS", "KeyD"],
        &["Digit5", "KeyA", "KeyA", "KeyD"],
        &["KeyB", "KeyS"],
        &["KeyV", "KeyF"],
        &["KeyH"],
        &[],
    ];
    script.any(&orders).iter().for_each(|key| script.tap(key, 0.13..0.35));
    for _ in 0..script.any(&[1, 2, 4]) {
        script.move_mouse(0.15..0.8);
        script.tap_any(&["left", "right"], 0.13..0.4);
    }
}

fn fighting(script: &mut Script) {
    let direction = script.any(&["KeyA", "KeyD", "KeyS"]);
    if script.chance(0.5) {
        script.hold(direction, 0.2..0.9);
        script.wait(0.2..0.9);
    } else {
        script.tap_any(&["KeyS", "KeyS", "KeyW"], 0.05..0.1);
        script.tap(direction, 0.05..0.15);
    }
    let attacks = ["KeyJ", "KeyJ", "KeyK", "KeyK", "KeyL", "KeyU", "KeyI", "KeyO"];
    (0..script.any(&[1, 2, 3, 5])).for_each(|_| script.tap_any(&attacks, 0.13..0.35));
}

fn rhythm(script: &mut Script) {
    let lanes = ["KeyS", "KeyD", "KeyF", "Space", "KeyJ", "KeyK", "KeyL"];
    if script.chance(0.2) {
        script.tap_any(&lanes, 0.0..0.01);
    }
    script.tap_any(&lanes, 0.13..0.35);
}

fn roguelike(script: &mut Script) {
    let moves = ["KeyH", "KeyJ", "KeyK", "KeyL", "KeyH", "KeyJ", "KeyK", "KeyL", "KeyY", "KeyU"];
    let direction =
        if script.chance(0.15) { script.any(&["KeyB", "KeyN"]) } else { script.any(&moves) };
    (0..script.any(&[1, 1, 2, 3, 5, 8])).for_each(|_| script.tap(direction, 0.14..0.3));
    script.wait(0.0..0.8);
    if script.chance(0.1) {
        let commands: [&[&str]; 5] =
            [&["Comma"], &["KeyS"], &["KeyI", "Escape"], &["KeyE", "KeyF"], &["KeyQ", "KeyG"]];
        script.any(&commands).iter().for_each(|key| script.tap(key, 0.5..2.0));
    }
}

fn platformer(script: &mut Script) {
    let direction = script.any(&["ArrowRight", "ArrowRight", "ArrowLeft"]);
    script.hold(direction, 0.2..1.2);
    for _ in 0..script.any(&[1, 2, 4]) {
        script.tap_any(&["KeyZ", "KeyZ", "KeyX", "KeyC"], 0.15..0.5);
    }
    if script.chance(0.03) {
        (0..4).for_each(|_| script.tap("Enter", 0.4..1.5));
    }
}

/// This player casts from the hotbar while standing still, and opens panels by their letters.
fn role_playing(script: &mut Script) {
    script.hold("KeyW", 1.0..3.0);
    script.move_mouse(1.0..3.0);
    script.tap("Tab", 0.3..0.8);
    (0..script.any(&[3, 5, 9])).for_each(|_| script.tap_any(&HOTBAR, 0.6..1.8));
    if script.chance(0.4) {
        let panel = script.any(&["KeyM", "KeyB", "KeyC", "KeyL", "KeyP", "KeyN"]);
        script.tap(panel, 0.5..1.5);
        if script.chance(0.6) {
            script.move_mouse(0.5..2.0);
        }
        script.tap(panel, 0.3..1.0);
    }
}
