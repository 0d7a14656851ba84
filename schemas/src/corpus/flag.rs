//! The values of the `flags` column. `curator/src/quality/flags.rs` says how to add one.

/// The step has no key, button, motion, wheel or gamepad input.
pub const IDLE: &str = "idle";
/// The recorder dropped a newer frame than this step's picture.
pub const DROPPED_FRAME: &str = "dropped_frame";
/// The episode ended before the step's span did.
pub const PARTIAL: &str = "partial";
/// The source has no video.
pub const NO_PICTURE: &str = "no_picture";
/// The source has no log of this step's mouse or keyboard, which then reads as unused.
pub const MISSING_INPUT: &str = "missing_input";
/// A model inferred the step's input from the pictures. The step no longer has [`MISSING_INPUT`].
pub const INFERRED_INPUT: &str = "inferred_input";
/// The player has been idle for longer than is usual in this mode.
pub const LONG_IDLE: &str = "long_idle";
/// The player kept trying to move in gameplay, and the picture went nowhere.
pub const STUCK: &str = "stuck";
/// The picture stood still in gameplay, though the player turned.
pub const FROZEN: &str = "frozen";
pub const BLACK: &str = "black";
/// A still screen stood between two cuts, and went away without any input.
pub const LOADING: &str = "loading";
/// The corpus has the same footage elsewhere, unflagged.
pub const DUPLICATE: &str = "duplicate";
/// The sync audit found its recording's input too early or too late.
pub const OUT_OF_SYNC: &str = "out_of_sync";
/// The source does not say when its video began.
pub const SYNC_UNCERTAIN: &str = "sync_uncertain";
/// A correction excludes the step.
pub const EXCLUDED: &str = "excluded";
/// The motion is the pointer's travel, and not the mouse's own counts.
pub const POINTER_MOTION: &str = "pointer_motion";

/// Steps with one of these are known to be wrong, and by default nothing learns from them.
pub const KNOWN_WRONG: [&str; 5] = [DUPLICATE, BLACK, LOADING, FROZEN, OUT_OF_SYNC];

/// The flags for which some reader leaves out a step or its motion, unless told to keep it.
pub fn left_out_by_default() -> impl Iterator<Item = &'static str> {
    KNOWN_WRONG.into_iter().chain([MISSING_INPUT, INFERRED_INPUT, POINTER_MOTION])
}

/// Every flag, the most severe first. The ledger counts a step under its most severe flag.
pub const BY_SEVERITY: [&str; 16] = [
    EXCLUDED,
    DUPLICATE,
    NO_PICTURE,
    BLACK,
    LOADING,
    FROZEN,
    OUT_OF_SYNC,
    SYNC_UNCERTAIN,
    MISSING_INPUT,
    INFERRED_INPUT,
    POINTER_MOTION,
    DROPPED_FRAME,
    STUCK,
    LONG_IDLE,
    IDLE,
    PARTIAL,
];
