//! Steps' pictures as RGB at a model's size: from the video, or from frames decoded beforehand.

#[cfg(feature = "video")]
mod audio;
#[cfg(feature = "video")]
mod decode;

use std::{
    collections::HashMap,
    io::{Read, Seek, SeekFrom, Write},
    ops::Range,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result};
use playtrace_schemas::{
    Rate, Size,
    corpus::{DECODED_FOLDER, Entry, LiveFile},
    document::write_atomically,
};
use playtrace_storage::{Location, RemoteFile};
use rayon::prelude::*;

/// Beyond this many frames, which is a group of pictures, seeking is cheaper than decoding.
pub const NEAR_FRAMES: usize = 16;
/// This many frames are worth opening a video once more, on another thread.
const FRAMES_FOR_A_THREAD: usize = 16;
const FRAMES_STORED_AT_ONCE: usize = 256;
/// Hashing a larger video would take far longer than reading a few of its frames. The decoder
/// still notices damage.
const MAX_EAGERLY_VERIFIED_BYTES: u64 = 16 << 20;

/// A frame's number, and where its pixels are to go.
pub type Wanted<'a> = (usize, &'a mut [u8]);

pub struct Video {
    corpus: PathBuf,
    path: PathBuf,
    file: LiveFile,
    /// Set if the video is in a bucket.
    streamed: Option<Arc<RemoteFile>>,
    /// Checked at the first read, so that opening a large corpus reads no video.
    verified: AtomicBool,
    #[cfg_attr(not(feature = "video"), expect(dead_code, reason = "only decoding seeks by time"))]
    rate: Rate,
    /// A hash of the content, which is safe as a file name.
    pub key: String,
    pub frames: usize,
    /// The sound that goes with the video, if the recording has any.
    #[cfg(feature = "video")]
    pub audio: Option<audio::Audio>,
}

impl Video {
    /// `sizes` has the length of each file, for a corpus in a bucket.
    pub(crate) fn new(
        location: &Location,
        sizes: &HashMap<String, u64>,
        entry: &Entry,
    ) -> Result<Self> {
        let file = entry.video.as_ref().context("the recording has no video")?;
        let corpus = location.name();
        let streamed = location.streamed(file, sizes.get(&file.path).copied())?;
        let may_be_absent = streamed.is_some() || corpus.join(DECODED_FOLDER).is_dir();
        #[cfg(feature = "video")]
        let open_audio = |file: &LiveFile| {
            let streamed = location.streamed(file, sizes.get(&file.path).copied())?;
            anyhow::Ok(audio::Audio { path: file.path_in(&corpus)?, streamed })
        };
        Ok(Self {
            #[cfg(feature = "video")]
            audio: entry.audio.as_ref().map(open_audio).transpose()?,
            path: if may_be_absent { file.path_in(&corpus)? } else { file.found_in(&corpus)? },
            corpus,
            file: file.clone(),
            streamed,
            verified: AtomicBool::new(false),
            rate: entry.rate,
            key: file.sha256.chars().filter(char::is_ascii_hexdigit).take(16).collect(),
            frames: entry.stats.steps as usize,
        })
    }

    /// Reads each frame into its buffer. The frames must come in order.
    pub fn read<'a>(&self, frames: impl Iterator<Item = Wanted<'a>>, size: Size) -> Result<()> {
        let decoded = self.decoded_path(size);
        if !decoded.exists() {
            let is_large = |file: std::fs::Metadata| file.len() > MAX_EAGERLY_VERIFIED_BYTES;
            if self.streamed.is_none() && !self.path.metadata().is_ok_and(is_large) {
                self.verify(size)?;
            }
            let fault = || self.streamed.as_ref().and_then(|streamed| streamed.take_error());
            return self.decode(frames, size).map_err(|cause| fault().unwrap_or(cause));
        }
        let mut file = fs_err::File::open(decoded)?;
        for (frame, rgb) in frames {
            file.seek(SeekFrom::Start((frame * rgb.len()) as u64))?;
            file.read_exact(rgb)
                .with_context(|| format!("{} is cut off", file.path().display()))?;
        }
        Ok(())
    }

    /// Returns a range of frames as RGB, one after another.
    pub fn pictures(&self, frames: Range<usize>, size: Size) -> Result<Vec<u8>> {
        let mut rgb = vec![0; frames.len() * size.pixels() * 3];
        self.read(frames.zip(rgb.chunks_mut(size.pixels() * 3)), size)?;
        Ok(rgb)
    }

    /// Checks the video against the corpus's checksum, once, unless its frames are stored decoded
    /// at this `size`.
    pub fn verify(&self, size: Size) -> Result<()> {
        if !self.verified.load(Ordering::Relaxed) && !self.decoded_path(size).exists() {
            match &self.streamed {
                Some(streamed) => streamed.verify()?,
                None => drop(self.file.verified_in(&self.corpus)?),
            }
            self.verified.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Stores every frame in the corpus's folder, for a build without FFmpeg to read.
    pub fn store_decoded(&self, size: Size) -> Result<()> {
        fs_err::create_dir_all(self.corpus.join(DECODED_FOLDER))?;
        self.store(size, |frames| self.pictures(frames, size))
    }

    /// Resizes the frames that are stored at one size, by the nearest pixel, and stores them at
    /// another. The result is good only for timing.
    pub fn store_stretched(&self, [from, to]: [Size; 2]) -> Result<()> {
        let nearest = |to: u32, from: u32| (0..to).map(move |at| (at * from / to) as usize);
        let row = |y| nearest(to.width, from.width).map(move |x| 3 * (y * from.width as usize + x));
        let offsets: Vec<usize> = nearest(to.height, from.height).flat_map(row).collect();
        self.store(to, |frames| {
            let all = self.pictures(frames, from)?;
            let stretched = all
                .chunks(from.pixels() * 3)
                .flat_map(|rgb| offsets.iter().flat_map(|&at| &rgb[at..at + 3]));
            Ok(stretched.copied().collect())
        })
    }

    fn store(&self, size: Size, pictures: impl Fn(Range<usize>) -> Result<Vec<u8>>) -> Result<()> {
        write_atomically(&self.decoded_path(size), |path| {
            let mut file = fs_err::File::create(path)?;
            for first in (0..self.frames).step_by(FRAMES_STORED_AT_ONCE) {
                file.write_all(&pictures(first..self.frames.min(first + FRAMES_STORED_AT_ONCE))?)?;
            }
            Ok(())
        })
    }

    fn decoded_path(&self, size: Size) -> PathBuf {
        self.corpus.join(DECODED_FOLDER).join(format!("{}-{size}.rgb", self.key))
    }

    #[cfg(feature = "video")]
    fn decode<'a>(&self, frames: impl Iterator<Item = Wanted<'a>>, size: Size) -> Result<()> {
        decode::decode(&self.path, self.streamed.as_ref(), self.rate, frames, size)
    }

    #[cfg(not(feature = "video"))]
    fn decode<'a>(&self, _: impl Iterator<Item = Wanted<'a>>, size: Size) -> Result<()> {
        anyhow::bail!(
            "this build has no FFmpeg to read {}, and {} is missing; pack the bundle again",
            self.path.display(),
            self.decoded_path(size).display()
        )
    }
}

/// A video's index and a frame's number, with the buffer for that frame.
type Target<'a> = ((usize, usize), &'a mut [u8]);

/// Fills `rgb` with frames, each given by its video's index and its number, decoding in parallel.
pub fn read_in_parallel(
    videos: &[Video],
    frames: impl Iterator<Item = (usize, usize)>,
    size: Size,
    rgb: &mut [u8],
) -> Result<()> {
    #[cfg(target_os = "linux")]
    ask_for_huge_pages(rgb);
    let mut targets: Vec<Target> = frames.zip(rgb.chunks_mut(size.pixels() * 3)).collect();
    targets.sort_by_key(|(frame, _)| *frame);
    let mut length = 0;
    let goes_on = |((video, frame), _): &Target, (next, _): &Target| {
        let is_worth_a_thread = length >= FRAMES_FOR_A_THREAD && next.1 > frame + NEAR_FRAMES;
        let goes_on = next.0 == *video && !is_worth_a_thread;
        length = if goes_on { length + 1 } else { 0 };
        goes_on
    };
    let runs: Vec<&mut [Target]> = targets.chunk_by_mut(goes_on).collect();
    runs.into_par_iter().try_for_each(|targets| {
        let video = &videos[targets[0].0.0];
        video.read(targets.iter_mut().map(|((_, frame), rgb)| (*frame, &mut **rgb)), size)
    })
}

/// A page fault for every 4 KB of fresh memory would take a quarter of the time.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(bytes: &mut [u8]) {
    use rustix::mm::{Advice, madvise};

    const HUGE_PAGE: usize = 2 << 20;
    let before = bytes.as_ptr().align_offset(HUGE_PAGE);
    if let Some(aligned) = bytes.get_mut(before..) {
        let length = aligned.len() / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range is ours, and this advice leaves its content alone. It may be refused.
        let _ = unsafe { madvise(aligned.as_mut_ptr().cast(), length, Advice::LinuxHugepage) };
    }
}
