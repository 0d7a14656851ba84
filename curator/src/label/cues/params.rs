//! The model's parameters: what a game's controls and signals mean, as one recording shows it.

use super::observations::Observations;
use crate::features::table::{ControlSet, FeatureTable, MAX_CONTROLS, StepFeatures, members};

/// These priors are that a press opens a menu in gameplay, and that it closes one in a GUI.
const MENU_KEY_PRIOR: [f32; 2] = [0.9, 0.8];
const OTHER_KEY_PRIOR: [f32; 2] = [0.02, 0.1];
/// A prior counts for this many trials.
const PRIOR_WEIGHT: f32 = 2.0;
const MAX_PROB: f32 = 0.98;
/// A turn may not show at all if the mouse makes fewer counts a second than this.
const MIN_MOUSE_SPEED: f32 = 60.0;
const MIN_STICK_DEFLECTION: f32 = 0.4;
/// A signal that says "GUI" in a larger share of plain gameplay means something else in this game.
const MAX_FALSE_ALARMS: f32 = 0.3;
/// The mouse is a pointer if the pointer follows at least this share of its moves.
const MIN_POINTING: f32 = 0.85;
/// A camera that moves in a smaller share of the steps also rests in gameplay.
const MIN_CAMERA_MOTION: f32 = 0.1;

#[derive(Clone, Copy, Default)]
struct Frequency {
    hits: f32,
    trials: f32,
}

impl Frequency {
    fn count(&mut self, is_hit: bool) {
        self.hits += f32::from(is_hit);
        self.trials += 1.0;
    }

    fn posterior(self, prior: f32) -> f32 {
        (self.hits + PRIOR_WEIGHT * prior) / (self.trials + PRIOR_WEIGHT)
    }
}

/// An input that may be meant to turn the camera.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    MouseX,
    MouseY,
    Stick,
}

impl Turn {
    pub fn detect(row: &StepFeatures, table: &FeatureTable) -> Option<Self> {
        let is_fast = |counts: f32| counts.abs() >= MIN_MOUSE_SPEED * table.step_seconds();
        (is_fast(row.mouse[0]).then_some(Self::MouseX))
            .or((row.stick.abs() >= MIN_STICK_DEFLECTION).then_some(Self::Stick))
            .or(is_fast(row.mouse[1]).then_some(Self::MouseY))
    }
}

#[derive(Clone, Copy)]
pub struct Params {
    pub trusts_cursor: bool,
    pub trusts_confinement: bool,
    pub trusts_pointer: bool,
    /// The game hides the cursor, yet its camera never moves, so a still picture proves nothing.
    pub has_fixed_camera: bool,
    /// The camera is mostly at rest, as in a turn-based game.
    pub has_resting_camera: bool,
    /// The mouse moves a pointer throughout, so a camera that ignores it proves nothing.
    pub has_free_pointer: bool,
    menu_keys: ControlSet,
    /// How often a press of each control changed the mode: from gameplay, and from a GUI.
    switched: [[Frequency; 2]; MAX_CONTROLS],
    /// How often the picture moved in gameplay after each control, and after each [`Turn`].
    moved: [Frequency; MAX_CONTROLS],
    turned: [Frequency; 3],
}

impl Params {
    /// Starts from the priors for switches, and counts motion as if every step were gameplay.
    pub fn initial(table: &FeatureTable, episodes: &[Observations]) -> Self {
        let hides_cursor = episodes.iter().any(|episode| episode.cursor.contains(&Some(false)));
        let camera_moves = episodes.iter().any(|episode| episode.is_moving.contains(&true));
        let trusts_cursor = is_informative(episodes, |episode, step| episode.cursor[step], 0.0)
            && cursor_comes_with_panels(episodes);
        let [mut pointing, mut moving] = [Frequency::default(); 2];
        for episode in episodes {
            episode.is_moving.iter().for_each(|&is_moving| moving.count(is_moving));
            let roams = episode.steps().filter_map(|step| episode.pointer_roams(step));
            roams.for_each(|roams| pointing.count(roams));
        }
        let has_free_pointer = !trusts_cursor && pointing.posterior(0.0) >= MIN_POINTING;
        let priors = Self {
            trusts_cursor,
            trusts_confinement: !has_free_pointer
                && is_informative(episodes, Observations::is_unconfined, 0.0),
            // A game that holds the pointer throughout still lets it slip now and then.
            trusts_pointer: !has_free_pointer
                && is_informative(episodes, Observations::pointer_roams, 0.4),
            has_fixed_camera: hides_cursor && !camera_moves,
            has_resting_camera: moving.posterior(0.0) < MIN_CAMERA_MOTION,
            has_free_pointer,
            menu_keys: table.menu_keys,
            switched: [Default::default(); MAX_CONTROLS],
            moved: [Default::default(); MAX_CONTROLS],
            turned: Default::default(),
        };
        let as_gameplay = priors.reestimate(episodes, |episode| vec![-1.0; episode.rows.len()]);
        Self { switched: priors.switched, ..as_gameplay }
    }

    /// Counts everything anew, along the margins that `decode` gives for each episode.
    pub fn reestimate(
        &self,
        episodes: &[Observations],
        decode: impl Fn(&Observations) -> Vec<f32>,
    ) -> Self {
        let mut switched = [[Frequency::default(); 2]; MAX_CONTROLS];
        let mut moved = [Frequency::default(); MAX_CONTROLS];
        let mut turned = [Frequency::default(); 3];
        for episode in episodes {
            let margins = decode(episode);
            let is_gui = |step: usize| margins[step] > 0.0;
            for (step, row) in episode.rows.iter().enumerate() {
                for control in members(episode.causes[step]) {
                    let was_gui = is_gui(step - 1);
                    let is_switch = is_gui(step) != was_gui;
                    let prob = |pressed| self.switch_prob(pressed, was_gui);
                    // A switch that a likelier key explains says nothing of this one.
                    if !is_switch || prob(1 << control) == prob(episode.causes[step]) {
                        switched[control][usize::from(was_gui)].count(is_switch);
                    }
                }
                let turn = Turn::detect(row, episode.table);
                let is_active = !is_gui(step) && (turn.is_some() || row.held != 0);
                if is_active && let Some(responds) = episode.picture_responds(step) {
                    match turn {
                        Some(turn) => turned[turn as usize].count(responds),
                        None => members(row.held).for_each(|held| moved[held].count(responds)),
                    }
                }
            }
        }
        Self { switched, moved, turned, ..*self }
    }

    /// Returns the probability that the likeliest of some presses changes the mode.
    pub fn switch_prob(&self, pressed: ControlSet, from_gui: bool) -> f32 {
        let from = usize::from(from_gui);
        max_prob(pressed, |control| {
            let prior = match self.menu_keys >> control & 1 {
                1 => MENU_KEY_PRIOR[from],
                // A key that starts the picture moving needs no menu to explain a sudden change.
                _ => (1.0 - self.move_prob(1 << control)) * OTHER_KEY_PRIOR[from],
            };
            self.switched[control][from].posterior(prior)
        })
    }

    pub fn toggles(&self, pressed: ControlSet) -> bool {
        [false, true].into_iter().any(|from_gui| self.switch_prob(pressed, from_gui) > 0.5)
    }

    /// Returns the probability that the picture follows a turn in gameplay.
    pub fn turn_prob(&self, turn: Turn) -> f32 {
        if self.has_free_pointer && turn != Turn::Stick {
            return 0.0;
        }
        // Even in a recording of nothing but menus, the mouse is expected to turn the camera.
        let floor = if turn == Turn::MouseX && !self.has_fixed_camera { 0.6 } else { 0.0 };
        self.turned[turn as usize].posterior(floor).clamp(floor, MAX_PROB)
    }

    /// Returns the probability that the picture moves in gameplay while these controls are held.
    pub fn move_prob(&self, held: ControlSet) -> f32 {
        max_prob(held, |control| self.moved[control].posterior(0.0))
    }
}

fn max_prob(controls: ControlSet, prob: impl Fn(usize) -> f32) -> f32 {
    members(controls).map(prob).fold(0.0, f32::max).min(MAX_PROB)
}

/// Some games hide or swap the cursor while the player gives an order, which opens no menu.
fn cursor_comes_with_panels(episodes: &[Observations]) -> bool {
    const MIN_SHARE: f32 = 0.4;
    let mut with_panel = Frequency::default();
    for episode in episodes {
        for step in episode.steps().filter(|&step| episode.cursor_changes_at(step)) {
            with_panel
                .count(episode.rows[step].motion.is_none() || episode.panel_score(step) > 0.5);
        }
    }
    with_panel.posterior(1.0) >= MIN_SHARE
}

/// A signal is informative if it takes both its values, says "GUI" in a share of at least
/// `min_at_rest` of the steps in which the camera rests, and seldom does while the camera turns.
fn is_informative<'a>(
    episodes: &[Observations<'a>],
    signal: fn(&Observations<'a>, usize) -> Option<bool>,
    min_at_rest: f32,
) -> bool {
    let [mut overall, mut at_rest, mut turning] = [Frequency::default(); 3];
    for episode in episodes {
        for step in episode.steps() {
            let Some(says_gui) = signal(episode, step) else { continue };
            overall.count(says_gui);
            if !episode.is_moving[step] {
                at_rest.count(says_gui);
            } else if Turn::detect(&episode.rows[step], episode.table).is_some() {
                turning.count(says_gui);
            }
        }
    }
    0.0 < overall.hits
        && overall.hits < overall.trials
        && at_rest.posterior(0.0) >= min_at_rest
        && turning.posterior(0.0) <= MAX_FALSE_ALARMS
}
