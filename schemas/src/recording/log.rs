//! The event log: append-only Arrow IPC streams, one zstd batch for each flush.

use std::{
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write},
    path::{Path, PathBuf},
    vec,
};

use anyhow::{Context, Result, ensure};
use arrow_ipc::{
    CompressionType,
    reader::StreamReader,
    writer::{IpcWriteOptions, StreamWriter},
};
use arrow_schema::{FieldRef, Schema};
use fs_err::File;

use super::{
    EVENTS, Event,
    row::{self, Row},
};
use crate::limits::TABLE_BYTES;

/// Keeps a batch far below what a reader accepts.
const BATCH_ROWS: usize = 1 << 16;

pub struct EventWriter {
    stream: StreamWriter<BufWriter<File>>,
    fields: Vec<FieldRef>,
    pending: Vec<Row>,
}

impl EventWriter {
    pub fn create(path: &Path) -> Result<Self> {
        let file = BufWriter::new(File::create_new(path)?);
        let fields = row::fields();
        let zstd = IpcWriteOptions::default().try_with_compression(Some(CompressionType::ZSTD))?;
        let stream = StreamWriter::try_new_with_options(file, &Schema::new(fields.clone()), zstd)?;
        Ok(Self { stream, fields, pending: Vec::new() })
    }

    pub fn push(&mut self, event: &Event) {
        self.pending.push(event.into());
    }

    /// Hands the pushed events to the operating system, where they survive the end of this process.
    pub fn flush(&mut self) -> Result<()> {
        for batch in self.pending.chunks_mut(BATCH_ROWS) {
            row::seal(batch);
            self.stream.write(&serde_arrow::to_record_batch(&self.fields, &batch)?)?;
        }
        self.pending.clear();
        Ok(self.stream.get_mut().flush()?)
    }

    /// Waits until what was flushed is on the disk.
    pub fn sync(&self) -> Result<()> {
        Ok(self.stream.get_ref().get_ref().sync_data()?)
    }

    pub fn finish(mut self) -> Result<()> {
        self.flush()?;
        self.stream.finish()?;
        self.sync()
    }
}

/// A recording's events in the order written, which is only roughly that of time.
/// A batch torn by a crash ends its file quietly; damage before the end is an error.
pub struct EventReader {
    files: vec::IntoIter<PathBuf>,
    open: Option<(PathBuf, StreamReader<BufReader<File>>)>,
    rows: vec::IntoIter<Row>,
}

impl EventReader {
    pub fn open(recording: &Path) -> Result<Self> {
        EVENTS.list(recording).map(Self::from_files)
    }

    pub fn from_files(files: Vec<PathBuf>) -> Self {
        Self { files: files.into_iter(), open: None, rows: Vec::new().into_iter() }
    }

    fn read(&mut self) -> Result<Option<Event>> {
        loop {
            let Some((path, stream)) = &mut self.open else {
                let Some(path) = self.files.next() else { return Ok(None) };
                let mut file = BufReader::new(File::open(&path)?);
                if !file.fill_buf()?.is_empty() {
                    ensure!(next_is_plausible(&mut file)?, damaged(&path));
                    let stream =
                        StreamReader::try_new(file, None).with_context(|| damaged(&path))?;
                    self.open = Some((path, stream));
                }
                continue;
            };
            for row in &mut self.rows {
                if let Some(event) = row.into_event().with_context(|| damaged(path))? {
                    return Ok(Some(event));
                }
            }
            match next_is_plausible(stream.get_mut())?.then(|| stream.next()).flatten() {
                Some(Ok(batch)) => {
                    let rows: Vec<Row> =
                        serde_arrow::from_record_batch(&batch).with_context(|| damaged(path))?;
                    ensure!(row::is_intact(&rows), damaged(path));
                    self.rows = rows.into_iter();
                }
                _ if only_zeros_remain(stream.get_mut())? => self.open = None,
                Some(Err(error)) => return Err(error).with_context(|| damaged(path)),
                None => anyhow::bail!(damaged(path)),
            }
        }
    }
}

impl Iterator for EventReader {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

/// After a power cut, some file systems leave zeros where the last writes should have been.
fn only_zeros_remain(file: &mut impl BufRead) -> Result<bool> {
    loop {
        match file.fill_buf()? {
            [] => return Ok(true),
            bytes if bytes.iter().any(|&byte| byte != 0) => return Ok(false),
            bytes => {
                let length = bytes.len();
                file.consume(length);
            }
        }
    }
}

fn damaged(path: &Path) -> String {
    format!("{} is damaged; copy it again from the machine that recorded it", path.display())
}

const MESSAGE_MARK: [u8; 4] = [0xff; 4];
/// The metadata that the recorder writes is under 2 KiB.
const MAX_METADATA: u32 = 16 << 10;
const ALIGNMENT: u64 = 64;

/// Whether the lengths in the next Arrow message can be true. If so, nothing is consumed. Arrow's
/// own reader decompresses to any size, and takes a damaged length for the torn end of the file.
fn next_is_plausible<F: Read + Seek>(file: &mut BufReader<F>) -> io::Result<bool> {
    let mut consumed = 0;
    let is_plausible = check_lengths(|length| {
        let mut bytes = Vec::new();
        consumed += file.by_ref().take(length).read_to_end(&mut bytes)? as i64;
        Ok((bytes.len() as u64 == length).then_some(bytes))
    })?;
    if is_plausible {
        file.seek_relative(-consumed)?;
    }
    Ok(is_plausible)
}

/// `next(n)` returns the next `n` bytes, or `None` if the file ends before them.
fn check_lengths(mut next: impl FnMut(u64) -> io::Result<Option<Vec<u8>>>) -> io::Result<bool> {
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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        CursorImage, Size,
        recording::{Button, EventKind, FrameStatus, Pause},
    };

    fn one_of_each() -> Vec<Event> {
        let cursor = CursorImage { size: Size::new(2, 1), hotspot: [1, 0], rgba: vec![9; 8] };
        let kinds = [
            EventKind::Key { code: "KeyW".into(), down: true },
            EventKind::Key { code: "KeyW".into(), down: false },
            EventKind::Button { button: Button::Back, down: true },
            EventKind::Button { button: Button::Left, down: false },
            EventKind::Motion { dx: 1.5, dy: -2.0 },
            EventKind::Wheel { dx: 0.0, dy: -0.25 },
            EventKind::Frame(FrameStatus::Kept),
            EventKind::Frame(FrameStatus::Unchanged),
            EventKind::Frame(FrameStatus::Dropped),
            EventKind::Pointer { x: 3.0, y: 4.0 },
            EventKind::Cursor(Some(Arc::new(cursor))),
            EventKind::Cursor(None),
            EventKind::Confined(true),
            EventKind::Confined(false),
            EventKind::Focus(true),
            EventKind::Focus(false),
            EventKind::Geometry { x: -5, y: 6, size: Size::new(789, 595) },
            EventKind::Anchor { unix_ns: 1_798_000_000_123_456_789 },
            EventKind::Pad(Some("Pad".into())),
            EventKind::Pad(None),
            EventKind::PadButton { code: "south".into(), down: true },
            EventKind::PadButton { code: "south".into(), down: false },
            EventKind::PadAxis { slot: 5, value: 0.5 },
            EventKind::Mark,
            EventKind::Pause(Pause::Discard),
            EventKind::Resume,
            EventKind::Stop,
        ];
        let event = |(t_ns, kind)| Event { t_ns, received_ns: t_ns + 1, device: Some(4), kind };
        (0..).zip(kinds).map(event).collect()
    }

    /// Returns the recording's folder, and the log's length after each of three batches.
    fn three_batches() -> (tempfile::TempDir, Vec<usize>) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("events")).unwrap();
        let mut writer = EventWriter::create(&EVENTS.numbered(folder.path(), 0)).unwrap();
        let mut ends = Vec::new();
        for _ in 0..3 {
            one_of_each().iter().for_each(|event| writer.push(event));
            writer.flush().unwrap();
            ends.push(std::fs::read(EVENTS.numbered(folder.path(), 0)).unwrap().len());
        }
        writer.finish().unwrap();
        (folder, ends)
    }

    fn read_after(folder: &Path, edit: impl Fn(&mut Vec<u8>)) -> Result<Vec<Event>> {
        let path = EVENTS.numbered(folder, 0);
        let whole = std::fs::read(&path).unwrap();
        let mut bytes = whole.clone();
        edit(&mut bytes);
        std::fs::write(&path, bytes).unwrap();
        let events = EventReader::open(folder).unwrap().collect();
        std::fs::write(&path, whole).unwrap();
        events
    }

    #[test]
    fn every_kind_round_trips() {
        let (folder, _) = three_batches();
        let events = read_after(folder.path(), |_| {}).unwrap();
        assert_eq!(events, [one_of_each(), one_of_each(), one_of_each()].concat());
    }

    #[test]
    fn a_log_cut_anywhere_keeps_its_whole_batches() {
        let (folder, ends) = three_batches();
        for cut in (ends[0]..=ends[2]).step_by(7) {
            let events = read_after(folder.path(), |bytes| bytes.truncate(cut)).unwrap();
            let whole = ends.iter().filter(|&&end| end <= cut).count();
            assert_eq!(events.len(), whole * one_of_each().len(), "cut at {cut}");
        }
    }

    #[test]
    fn a_batch_whose_numbers_changed_is_damage() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("events")).unwrap();
        let mut writer = EventWriter::create(&EVENTS.numbered(folder.path(), 0)).unwrap();
        // A lone number does not compress, so it is stored as it is.
        writer.push(&Event::at(0, EventKind::Motion { dx: 1234.5, dy: 0.0 }));
        writer.finish().unwrap();
        let flip = |bytes: &mut Vec<u8>| {
            let at = bytes.windows(8).position(|found| found == 1234.5f64.to_le_bytes()).unwrap();
            bytes[at + 5] ^= 1;
        };
        assert!(read_after(folder.path(), flip).unwrap_err().to_string().contains("is damaged"));
    }

    #[test]
    fn no_flipped_byte_changes_or_loses_an_event_unseen() {
        let (folder, ends) = three_batches();
        let whole = read_after(folder.path(), |_| {}).unwrap();
        for at in ends[0]..ends[1] {
            if let Ok(events) = read_after(folder.path(), |bytes| bytes[at] ^= 0x40) {
                assert_eq!(events, whole, "byte {at}");
            }
        }
    }

    #[test]
    fn zeros_end_a_log_but_are_damage_in_its_middle() {
        let (folder, ends) = three_batches();
        let events = read_after(folder.path(), |bytes| bytes[ends[1]..].fill(0)).unwrap();
        assert_eq!(events.len(), 2 * one_of_each().len());
        let error = read_after(folder.path(), |bytes| bytes[ends[0]..ends[1]].fill(0)).unwrap_err();
        assert!(error.to_string().contains("000000.arrows is damaged"));
    }
}
