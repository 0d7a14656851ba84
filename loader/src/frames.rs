//! Steps' pictures as RGB at a model's size: from the video, or from frames decoded beforehand.

use std::{
    io::{BufWriter, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result};
use playtrace_schemas::{
    Rate, Size,
    corpus::{DECODED_FOLDER, Entry, LiveFile},
    document::write_atomically,
};
use rayon::prelude::*;

use crate::{Dataset, Position};

type Visit<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

pub struct Video {
    corpus: PathBuf,
    path: PathBuf,
    file: LiveFile,
    /// Checked at the first read, so that opening a large corpus reads no video.
    verified: AtomicBool,
    #[cfg_attr(not(feature = "video"), expect(dead_code, reason = "only decoding seeks by time"))]
    rate: Rate,
    /// A name for its content, safe to use for a file.
    pub key: String,
    pub frames: usize,
}

impl Video {
    pub(crate) fn of(corpus: &Path, entry: &Entry) -> Result<Self> {
        let file = entry.video.as_ref().context("the recording has no video")?;
        let is_decoded = corpus.join(DECODED_FOLDER).is_dir();
        Ok(Self {
            corpus: corpus.into(),
            path: if is_decoded { file.path_in(corpus)? } else { file.found_in(corpus)? },
            file: file.clone(),
            verified: AtomicBool::new(false),
            rate: entry.rate,
            key: file.sha256.chars().filter(char::is_ascii_hexdigit).take(16).collect(),
            frames: entry.stats.steps as usize,
        })
    }

    /// Calls `visit` with each of `frames`, whose numbers must not fall.
    pub fn read(
        &self,
        frames: impl Iterator<Item = usize>,
        size: Size,
        visit: &mut Visit,
    ) -> Result<()> {
        let decoded = self.decoded_path(size);
        if !decoded.exists() {
            if !self.verified.load(Ordering::Relaxed) {
                self.file.verified_in(&self.corpus)?;
                self.verified.store(true, Ordering::Relaxed);
            }
            return self.decode(frames, size, visit);
        }
        let mut file = fs_err::File::open(decoded)?;
        let mut rgb = vec![0; size.pixels() * 3];
        for frame in frames {
            file.seek(SeekFrom::Start((frame * rgb.len()) as u64))?;
            file.read_exact(&mut rgb)
                .with_context(|| format!("{} is cut off", file.path().display()))?;
            visit(&rgb)?;
        }
        Ok(())
    }

    /// Stores every frame in the corpus's folder, for a build without FFmpeg to read.
    pub fn store_decoded(&self, size: Size) -> Result<()> {
        fs_err::create_dir_all(self.corpus.join(DECODED_FOLDER))?;
        write_atomically(&self.decoded_path(size), |path| {
            let mut file = BufWriter::new(fs_err::File::create(path)?);
            self.decode(0..self.frames, size, &mut |rgb| Ok(file.write_all(rgb)?))?;
            Ok(file.flush()?)
        })
    }

    fn decoded_path(&self, size: Size) -> PathBuf {
        self.corpus.join(DECODED_FOLDER).join(format!("{}-{size}.rgb", self.key))
    }

    #[cfg(feature = "video")]
    fn decode(
        &self,
        frames: impl Iterator<Item = usize>,
        size: Size,
        visit: &mut Visit,
    ) -> Result<()> {
        use playtrace_media::{Scaler, VideoReader};

        /// Any further than a group of pictures, and seeking is cheaper than decoding.
        const NEAR_FRAMES: i64 = 16;
        const REMEDY: &str = "curate its recording again";

        let mut reader = VideoReader::open(&self.path).context(REMEDY)?;
        let mut scaler = Scaler::default();
        let half_frame_ns = self.rate.start_ns(1) / 2;
        let mut decoded = -1;
        for frame in frames.map(|frame| frame as i64) {
            let missing = || format!("{} lacks frame {frame}; {REMEDY}", self.path.display());
            if frame > decoded + NEAR_FRAMES {
                reader.seek(self.rate.start_ns(frame) + half_frame_ns / 2)?;
            }
            while decoded < frame {
                decoded =
                    self.rate.tick_after(reader.advance()?.with_context(missing)? + half_frame_ns)
                        - 1;
            }
            anyhow::ensure!(decoded == frame, missing());
            visit(&scaler.rgb(&reader.picture(reader.size().encodable())?, size))?;
        }
        Ok(())
    }

    #[cfg(not(feature = "video"))]
    fn decode(&self, _: impl Iterator<Item = usize>, size: Size, _: &mut Visit) -> Result<()> {
        anyhow::bail!(
            "this build has no FFmpeg to read {}, and {} is missing; pack the bundle again",
            self.path.display(),
            self.decoded_path(size).display()
        )
    }
}

impl Dataset {
    /// The pictures of `steps`, one after another. Each video is read once, in parallel.
    pub fn pictures(&self, steps: &[Position], size: Size) -> Result<Vec<u8>> {
        let frame_bytes = size.pixels() * 3;
        let mut rgb = vec![0; steps.len() * frame_bytes];
        let frames = steps.iter().map(|&step| self.frame_of(step));
        let mut slots: Vec<((usize, usize), &mut [u8])> =
            frames.zip(rgb.chunks_mut(frame_bytes)).collect();
        slots.sort_by_key(|(frame, _)| *frame);
        slots.par_chunk_by_mut(|(a, _), (b, _)| a.0 == b.0).try_for_each(|slots| {
            let video = &self.videos[slots[0].0.0];
            let frames: Vec<usize> = slots.iter().map(|((_, frame), _)| *frame).collect();
            let mut slots = slots.iter_mut();
            video.read(frames.into_iter(), size, &mut |picture| {
                slots
                    .next()
                    .context("more frames came than were asked for")?
                    .1
                    .copy_from_slice(picture);
                Ok(())
            })
        })?;
        Ok(rgb)
    }
}
