//! Tells whether the mouse moves a pointer. The curator applies these rules to recordings and the
//! player to a live game, so that a model is shown the pointer in the same situations in both.

/// The mouse and the pointer are compared over this long, which hides the lag of polling.
pub const WINDOW_SECONDS: f32 = 0.3;
/// A shorter move is lost in rounding.
pub const MIN_COUNTS: f32 = 20.0;
/// A game that recentres the pointer in every frame lets it get less far than this.
const MIN_PIXELS_PER_COUNT: f32 = 0.25;
const MIN_COSINE: f32 = 0.7;

/// Returns whether a game is played with a pointer, which is so if one moves in a twentieth of its
/// gameplay steps. In other games, a pointer moves only in the few steps around a menu.
pub fn is_pointer_game(moving_steps: u64, gameplay_steps: u64) -> bool {
    20 * moving_steps >= gameplay_steps
}

/// Returns whether the pointer went where the mouse did, or `None` if the move is too short to tell.
pub fn follows(counts: [f32; 2], pixels: [f32; 2]) -> Option<bool> {
    let keeps_up = length(pixels) >= MIN_PIXELS_PER_COUNT * length(counts);
    (length(counts) >= MIN_COUNTS).then(|| keeps_up && is_along(pixels, counts))
}

/// Returns whether a move of a pixel or more goes roughly in a `direction`.
pub fn is_along(pixels: [f32; 2], direction: [f32; 2]) -> bool {
    let product = pixels[0] * direction[0] + pixels[1] * direction[1];
    length(pixels) >= 1.0 && product > MIN_COSINE * length(pixels) * length(direction)
}

/// Returns whether the mouse pushes the pointer outward at an edge of a window, along one axis.
pub fn pushes_at_edge(counts: f32, position: f32, side: f32) -> bool {
    counts < 0.0 && position <= 0.0 || counts > 0.0 && position >= side - 1.0
}

fn length([x, y]: [f32; 2]) -> f32 {
    x.hypot(y)
}
