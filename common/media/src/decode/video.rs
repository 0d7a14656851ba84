//! Finds frames by number or time without decoding them. They are decoded later, on any thread.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::Result;
use playtrace_schemas::{MILLISECOND_NS, Rate, SECOND_NS, Size};

use crate::{ColourMatrix, VideoReader};

/// With a key frame no further ahead than this, decoding on is as quick as seeking.
const NEAR_NS: i64 = 200 * MILLISECOND_NS;

/// The index of a video file: its frames, in the order in which they are shown.
pub struct Video {
    path: PathBuf,
    size: Size,
    matrix: ColourMatrix,
    times_ns: Vec<i64>,
    usual_interval_ns: i64,
    keys: Vec<KeyFrame>,
    packet_hashes: Vec<u64>,
    has_clock_reset: bool,
    /// Opening a long file is slow, so its readers are used again.
    idle: Mutex<Vec<Cursor>>,
}

#[derive(Clone, Copy)]
struct KeyFrame {
    time_ns: i64,
    pts: i64,
}

/// A reader, and how far it has come.
struct Cursor {
    reader: VideoReader,
    /// The time of the frame that it has decoded.
    at_ns: Option<i64>,
}

impl Cursor {
    /// Decodes up to `time_ns`, and returns whether there is a frame at exactly that time.
    fn advance_to(&mut self, time_ns: i64) -> Result<bool> {
        while self.at_ns < Some(time_ns) {
            self.at_ns = self.reader.advance()?;
            if self.at_ns.is_none() {
                break;
            }
        }
        Ok(self.at_ns == Some(time_ns))
    }
}

impl Video {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let mut reader = VideoReader::open(path)?;
        let packets = reader.list_packets()?;
        let shown = packets.iter().filter(|info| info.is_shown);
        let mut times_ns: Vec<i64> =
            shown.clone().map(|info| reader.nanoseconds(info.pts)).collect();
        let packet_hashes = shown.map(|info| info.hash).collect();
        times_ns.sort_unstable();
        let mut intervals: Vec<i64> =
            times_ns.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
        intervals.sort_unstable();
        let usual_interval_ns = intervals.get(intervals.len() / 2).copied().unwrap_or(0);
        let keys = packets.iter().filter(|info| info.is_key);
        let key_frame = |pts| KeyFrame { time_ns: reader.nanoseconds(pts), pts };
        let mut keys = Vec::from_iter(keys.map(|key| key_frame(key.pts)));
        let has_clock_reset = !keys.is_sorted_by_key(|key| key.pts);
        keys.sort_by_key(|key| key.pts);
        let size = reader.declared_size();
        let matrix = reader.declared_matrix();
        let idle = Mutex::new(vec![Cursor { reader, at_ns: None }]);
        Ok(Arc::new(Self {
            path: path.into(),
            size,
            matrix,
            times_ns,
            usual_interval_ns,
            keys,
            packet_hashes,
            has_clock_reset,
            idle,
        }))
    }

    pub fn size(&self) -> Size {
        self.size
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn matrix(&self) -> ColourMatrix {
        self.matrix
    }

    /// Returns a hash of each compressed frame, in the file's order. Copying the frames into another
    /// container keeps their hashes, unless that container frames them differently, as MPEG-TS does.
    pub fn packet_hashes(&self) -> &[u64] {
        &self.packet_hashes
    }

    /// Whether the timestamps start again partway, as they do in files that were simply joined.
    pub fn has_clock_reset(&self) -> bool {
        self.has_clock_reset
    }

    /// Returns each frame's timestamp, in rising order.
    pub fn times_ns(&self) -> &[i64] {
        &self.times_ns
    }

    /// Returns the median time between frames, or 0 if there is only one.
    pub fn usual_interval_ns(&self) -> i64 {
        self.usual_interval_ns
    }

    pub fn frame(self: &Arc<Self>, number: usize) -> Option<Frame> {
        self.times_ns.get(number).map(|&time_ns| Frame { video: self.clone(), time_ns })
    }

    /// Returns the frame nearest in time, if there is one within `tolerance_ns`.
    pub fn frame_near(self: &Arc<Self>, time_ns: i64, tolerance_ns: i64) -> Option<Frame> {
        let after = self.times_ns.partition_point(|&found| found < time_ns);
        let neighbours = [after.saturating_sub(1), after].map(|number| self.frame(number));
        let distance = |frame: &Frame| frame.time_ns.abs_diff(time_ns);
        let nearest = neighbours.into_iter().flatten().min_by_key(distance);
        nearest.filter(|frame| distance(frame) <= tolerance_ns.unsigned_abs())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Cursor>> {
        self.idle.lock().expect("nothing panics while holding it")
    }

    /// Takes the reader that has least to decode before `time_ns`, or opens a new one.
    fn cursor_for(&self, time_ns: i64) -> Result<Cursor> {
        let mut idle = self.idle();
        idle.sort_by_key(|cursor| cursor.at_ns.filter(|&at_ns| at_ns <= time_ns));
        let best = idle.pop();
        drop(idle);
        best.map_or_else(|| Ok(Cursor { reader: VideoReader::open(&self.path)?, at_ns: None }), Ok)
    }
}

/// A reference to one frame of a [`Video`], which a [`FrameDecoder`] turns into pixels.
#[derive(Clone)]
pub struct Frame {
    video: Arc<Video>,
    time_ns: i64,
}

impl PartialEq for Frame {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.video, &other.video) && self.time_ns == other.time_ns
    }
}

impl Frame {
    pub fn time_ns(&self) -> i64 {
        self.time_ns
    }

    /// Returns the path of the frame's video.
    pub fn path(&self) -> &Path {
        &self.video.path
    }

    /// Returns the frame of the same video that is nearest in time, as [`Video::frame_near`] does.
    pub fn neighbour(&self, time_ns: i64, tolerance_ns: i64) -> Option<Self> {
        self.video.frame_near(time_ns, tolerance_ns)
    }

    pub fn matrix(&self) -> ColourMatrix {
        self.video.matrix
    }

    /// Returns the rate of the frame's video, disregarding dropped frames. Timestamps are often
    /// rounded to milliseconds, so no single interval tells it.
    pub fn usual_rate(&self) -> Option<Rate> {
        let Video { times_ns, usual_interval_ns: usual_ns, .. } = &*self.video;
        let intervals = times_ns.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
        let usual = intervals.filter(|ns| ns.abs_diff(*usual_ns) < usual_ns.unsigned_abs() / 2);
        let total_ns: f64 = usual.clone().map(|ns| ns as f64).sum();
        Rate::try_from((usual.count() as f64 * SECOND_NS as f64 / total_ns).round() as i64).ok()
    }

    /// Returns the time of the key frame that decoding this frame starts from.
    pub fn key_time_ns(&self) -> Option<i64> {
        self.key().map(|key| key.time_ns)
    }

    pub fn is_key(&self) -> bool {
        self.key_time_ns() == Some(self.time_ns)
    }

    /// Whether both are decoded from the same key frame.
    pub fn shares_key_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.video, &other.video) && self.key_time_ns() == other.key_time_ns()
    }

    fn key(&self) -> Option<KeyFrame> {
        let keys = &self.video.keys;
        keys[..keys.partition_point(|key| key.time_ns <= self.time_ns)].last().copied()
    }
}

/// Decodes any frames, and is quickest when they come in order.
#[derive(Default)]
pub struct FrameDecoder {
    open: Option<(Arc<Video>, Cursor)>,
    damaged: Option<Frame>,
    wanted: Vec<Frame>,
}

impl FrameDecoder {
    /// Prepares to decode only these frames, in order, so that others between them may be skipped.
    pub fn new(wanted: Vec<Frame>) -> Self {
        Self { open: None, damaged: None, wanted }
    }

    /// Returns a reader that has just decoded `frame`, or `None` after damage since its key frame.
    pub fn decode(&mut self, frame: &Frame) -> Result<Option<&mut VideoReader>> {
        let is_spoilt = |bad: &Frame| bad.shares_key_with(frame) && bad.time_ns <= frame.time_ns;
        let Some(key) = frame.key().filter(|_| !self.damaged.as_ref().is_some_and(is_spoilt))
        else {
            return Ok(None);
        };
        if !self.open.as_ref().is_some_and(|(video, _)| Arc::ptr_eq(video, &frame.video)) {
            self.put_back();
            let mut cursor = frame.video.cursor_for(frame.time_ns)?;
            let in_video =
                self.wanted.iter().filter(|wanted| Arc::ptr_eq(&wanted.video, &frame.video));
            cursor.reader.wanted_ns = in_video.map(Frame::time_ns).collect();
            cursor.reader.wanted_ns.sort_unstable();
            self.open = Some((frame.video.clone(), cursor));
        }
        let (_, cursor) = self.open.as_mut().expect("it was just opened");
        let on_the_way = key.time_ns.saturating_sub(NEAR_NS)..=frame.time_ns;
        let is_near = cursor.at_ns.is_some_and(|at_ns| on_the_way.contains(&at_ns));
        if !(is_near && cursor.advance_to(frame.time_ns)?) {
            cursor.at_ns = None;
            cursor.reader.start_at(key.pts)?;
        }
        if !cursor.advance_to(frame.time_ns)? {
            self.damaged = Some(frame.clone());
            return Ok(None);
        }
        Ok(Some(&mut cursor.reader))
    }

    fn put_back(&mut self) {
        if let Some((video, cursor)) = self.open.take() {
            video.idle().push(cursor);
        }
    }
}

impl Drop for FrameDecoder {
    fn drop(&mut self) {
        self.put_back();
    }
}
