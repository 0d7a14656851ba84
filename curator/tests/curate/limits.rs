//! Inputs beyond the limits of `docs/formats.md` are refused by name.

use std::{process::Command, sync::Arc};

use arrow_array::{ArrayRef, RecordBatch, UInt8Array};
use playtrace_schemas::limits;

use crate::{lerobot, owamcap, owl};

#[test]
fn a_picture_that_is_too_wide() {
    let bench = owl::with_log(owl::log(&[]));
    let source = format!("color=size={}x16:duration=0.1", limits::SIDE + 2);
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-v", "error", "-y", "-f", "lavfi", "-i", &source]);
    assert!(ffmpeg.arg(bench.path("in/owl/recording.mp4")).status().unwrap().success());
    let cause = bench.refusal();
    assert!(cause.contains("recording.mp4 is 8194x16, and a side may be 8192 at most"), "{cause}");
}

#[test]
fn a_line_that_is_too_long_or_too_deep() {
    let long = "1".repeat(limits::LINE_BYTES as usize);
    for (arguments, expected) in [(long, "line 4 is over 16 MiB"), ("[".repeat(99_999), "line 4")] {
        let cause = owl::with_log(owl::log(&[(10, "MOUSE_MOVE", &arguments)])).refusal();
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn a_record_that_is_too_large() {
    let mut log = owamcap::mcap(owamcap::CURRENT, "screen.mkv", &[]);
    // The length of the first record follows the magic number and its kind.
    log[9..17].copy_from_slice(&(limits::CHUNK_BYTES + 1).to_le_bytes());
    let cause = owamcap::with_log(log).refusal();
    assert!(cause.contains("over 64 MiB"), "{cause}");
}

#[test]
fn a_small_table_of_too_many_rows() {
    let bench = lerobot::one_row();
    let column: ArrayRef = Arc::new(UInt8Array::from(vec![0; limits::TABLE_ROWS + 1]));
    let batch = RecordBatch::try_from_iter([("episode_index", column)]).unwrap();
    lerobot::write_batch(&bench.path("in/data/chunk-000/episode_000000.parquet"), &batch);
    let cause = bench.refusal();
    assert!(cause.contains("8388609 rows to read at once"), "{cause}");
}
