//! Reads and writes audio. A position is the number of a sample at 48 kHz on the file's own clock.

pub mod encoder;
pub mod reader;
pub mod track;
pub mod writer;

use ffmpeg_next::Rational;
use playtrace_schemas::audio::SAMPLE_RATE;

/// The time base in which a timestamp is a position.
pub const SAMPLE_TIME_BASE: Rational = Rational(1, SAMPLE_RATE as i32);
