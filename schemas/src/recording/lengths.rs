//! Checks the lengths in an Arrow stream, since its reader decompresses to any size, and would
//! take one that damage has made too long for the torn end of the file.

use std::io::{self, BufReader, Read, Seek};

use crate::limits::TABLE_BYTES;

const MESSAGE_MARK: [u8; 4] = [0xff; 4];
/// Ours are under 2 KiB.
const MAX_METADATA: u32 = 16 << 10;
const ALIGNMENT: u64 = 64;

/// Whether the next message's lengths can be true, as far as the file goes. If so, nothing is
/// consumed.
pub fn next_is_plausible<F: Read + Seek>(file: &mut BufReader<F>) -> io::Result<bool> {
    let mut consumed = 0;
    let is_plausible = check(|length| {
        let mut bytes = Vec::new();
        consumed += file.by_ref().take(length).read_to_end(&mut bytes)? as i64;
        Ok((bytes.len() as u64 == length).then_some(bytes))
    })?;
    if is_plausible {
        file.seek_relative(-consumed)?;
    }
    Ok(is_plausible)
}

/// `next` gives so many bytes, unless the file ends before.
fn check(mut next: impl FnMut(u64) -> io::Result<Option<Vec<u8>>>) -> io::Result<bool> {
    let Some(head) = next(8)? else { return Ok(true) };
    let length = u32::from_le_bytes([head[4], head[5], head[6], head[7]]);
    if head[..4] != MESSAGE_MARK || !(1..=MAX_METADATA).contains(&length) {
        return Ok(false);
    }
    let Some(metadata) = next(length.into())? else { return Ok(true) };
    let Ok(message) = arrow_ipc::root_as_message(&metadata) else { return Ok(false) };
    let batch = message.header_as_record_batch();
    let buffers = batch.and_then(|batch| batch.buffers()).into_iter().flatten();
    // A negative number becomes far too large.
    let spans: Vec<_> = buffers
        .map(|buffer| (buffer.offset() as u64, buffer.length() as u64))
        .map(|(start, length)| start..start.saturating_add(length))
        .collect();
    let end = spans.iter().map(|span| span.end).max().unwrap_or(0);
    let body_length = message.bodyLength() as u64;
    if end > TABLE_BYTES || !(end..end + ALIGNMENT).contains(&body_length) {
        return Ok(false);
    }
    let Some(body) = next(body_length)? else { return Ok(true) };
    if batch.is_none_or(|batch| batch.compression().is_none()) {
        return Ok(true);
    }
    // Each buffer begins with its decompressed length, or with -1 if it is stored as it is.
    let decompressed = spans
        .iter()
        .filter_map(|span| body[span.start as usize..span.end as usize].first_chunk())
        .map(|length| i64::from_le_bytes(*length).max(0) as u64)
        .fold(0, u64::saturating_add);
    Ok(decompressed <= TABLE_BYTES)
}
