//! Caches the encoding of every frame, so that training need not decode video.
//!
//! Each video has a file of its latents and, if the model asks for that, one of its pixels. A file is
//! named after its video's content, in a folder named after any autoencoder's, so it is never stale.
//! Each frame is followed by its checksum.

use std::{
    io::Write,
    iter,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};
use memmap2::Mmap;
use playtrace_loader::{Dataset, Position, Video, prefetched};
use playtrace_schemas::{Size, document::write_atomically};
use rayon::prelude::*;
use tch::{Kind, Tensor};

use super::job::{STOPPED, TrainContext};
use crate::{
    config::{Settings, When},
    nn::{Grid, frames_from_rgb, tensors},
    run::{Run, RunManifest},
};

/// Each decoder holds a chunk of frames in memory.
const MAX_DECODERS: usize = 8;
const CHUNK_FRAMES: usize = 256;
const CHECKSUM_BYTES: usize = size_of::<u32>();

/// Says how a model's latents are stored, and how many it reads.
pub struct CacheFormat {
    pub extension: &'static str,
    pub kind: Kind,
    pub channels: i64,
    /// The side in pixels of the square that one cell of a latent stands for.
    pub cell: i64,
    pub keeps_pixels: bool,
    /// Whether a frame's latent also depends on the frame before. A video's first stands for its own.
    pub needs_frame_before: bool,
    pub frames_per_window: usize,
}

pub struct FrameCache {
    pub latents: FrameFiles,
    pub pixels: Option<FrameFiles>,
    size: Size,
    needs_frame_before: bool,
    frames_per_window: usize,
}

/// One file for each video, in which every frame is a tensor of the same `shape` and `kind`.
pub struct FrameFiles {
    folder: PathBuf,
    extension: &'static str,
    shape: [i64; 3],
    kind: Kind,
}

impl FrameCache {
    /// The folder must belong to one autoencoder. Nothing is read or written yet.
    pub fn new(folder: &Path, picture: Size, format: CacheFormat) -> Self {
        let files =
            |extension, shape, kind| FrameFiles { folder: folder.into(), extension, shape, kind };
        let Grid { rows, columns } = Grid::new(picture, format.cell);
        let latent_shape = [format.channels, rows, columns];
        let pixel_shape = [picture.height.into(), picture.width.into(), 3];
        Self {
            latents: files(format.extension, latent_shape, format.kind),
            pixels: format.keeps_pixels.then(|| files("rgb", pixel_shape, Kind::Uint8)),
            size: picture,
            needs_frame_before: format.needs_frame_before,
            frames_per_window: format.frames_per_window,
        }
    }

    /// Returns a cache of all of `videos`, or `None` if `compute.cache` comes down against it.
    pub fn fill_if_wanted(
        self,
        run: &Run<impl RunManifest>,
        videos: &[&Video],
        encode: &dyn Fn(&Tensor) -> Tensor,
        context: TrainContext,
    ) -> Result<Option<Self>> {
        let settings = run.manifest.common().config.common();
        let windows = settings.training.steps as f64 * run.manifest.global_batch() as f64;
        let is_wanted = match settings.compute.cache {
            When::Auto => self.is_worth_filling(videos, windows, &run.folder),
            caching => caching == When::Always,
        };
        if !context.group.any_eventually(is_wanted)? {
            let note = "latents are not cached, so each window is decoded as it is drawn";
            context.progress.note(note);
            return Ok(None);
        }
        self.fill(videos, encode, context).map(|()| Some(self))
    }

    /// Links to the files of `videos` that another run with this autoencoder and picture has in its
    /// cache's `folder`. Any file that cannot be linked is simply made again.
    pub fn adopt(&self, folder: &Path, videos: &[&Video]) -> Result<()> {
        fs_err::create_dir_all(&self.latents.folder)?;
        for path in videos.iter().flat_map(|video| self.all().map(|files| files.path(video))) {
            let _ = std::fs::hard_link(folder.join(path.file_name().unwrap_or_default()), &path);
        }
        Ok(())
    }

    pub fn total_bytes(&self, videos: &[&Video]) -> u64 {
        videos.iter().map(|video| self.bytes_for(video)).sum()
    }

    /// Returns whether filling the cache is less work than decoding so many `windows`, and leaves
    /// half of the free space on the run's disk.
    fn is_worth_filling(&self, videos: &[&Video], windows: f64, run: &Path) -> bool {
        let missing = self.missing(videos);
        let bytes: u64 = missing.iter().map(|video| self.bytes_for(video)).sum();
        let frames: f64 = missing.iter().map(|video| video.frames as f64).sum();
        frames <= windows * self.frames_per_window as f64
            && fs4::available_space(run).is_ok_and(|free| bytes <= free / 2)
    }

    /// Writes the missing files, which the processes divide among themselves.
    fn fill(
        &self,
        videos: &[&Video],
        encode: &dyn Fn(&Tensor) -> Tensor,
        context @ TrainContext { group, progress, .. }: TrainContext,
    ) -> Result<()> {
        fs_err::create_dir_all(&self.latents.folder)?;
        let missing = self.missing(videos);
        // No process may write until all have made the same list.
        group.barrier()?;
        let videos = &missing[group.shard(missing.len())];
        let chunks: Vec<_> =
            videos.iter().flat_map(|&video| iter::repeat(video).zip(chunks_of(video))).collect();
        let rounds = chunks.chunks(rayon::current_num_threads().min(MAX_DECODERS));
        let decode_chunk = |(video, frames): &(&Video, Range<usize>)| self.decode(video, frames);
        let decoded =
            rounds.flat_map(|chunks| chunks.par_iter().map(decode_chunk).collect::<Vec<_>>());
        if !chunks.is_empty() {
            progress.stage("latents", 0, chunks.len() as u64);
        }
        prefetched(decoded, |next| {
            let mut next_chunk = || {
                ensure!(!context.is_stopping(), STOPPED);
                let mut rgb = next()?;
                let latents = encode(&frames_from_rgb(&rgb, self.size));
                rgb.drain(..usize::from(self.needs_frame_before) * self.size.pixels() * 3);
                progress.advance("");
                Ok([tensors::bytes(&latents.to_kind(self.latents.kind)), rgb])
            };
            videos.iter().try_for_each(|video| self.write(video, &mut next_chunk))
        })?;
        group.barrier()?;
        // Until the folder is opened again, NFS may remember that the others' files were missing.
        Ok(fs_err::read_dir(&self.latents.folder).map(drop)?)
    }

    fn decode(&self, video: &Video, frames: &Range<usize>) -> Result<Vec<u8>> {
        if frames.start == 0 {
            video.verify(self.size)?;
        }
        let first = frames.start.saturating_sub(self.needs_frame_before.into());
        let mut rgb = video.pictures(first..frames.end, self.size)?;
        if self.needs_frame_before && frames.start == 0 {
            rgb = [&rgb[..self.size.pixels() * 3], &rgb].concat();
        }
        Ok(rgb)
    }

    fn bytes_for(&self, video: &Video) -> u64 {
        self.all().map(|files| files.bytes_for(video)).sum()
    }

    fn all(&self) -> impl Iterator<Item = &FrameFiles> {
        [&self.latents].into_iter().chain(&self.pixels)
    }

    /// Two recordings may have the same video, and only one may write its files.
    fn missing<'a>(&self, videos: &[&'a Video]) -> Vec<&'a Video> {
        let is_missing = |video: &&Video| !self.all().all(|files| files.has(video));
        let mut videos: Vec<&Video> = videos.iter().copied().filter(is_missing).collect();
        videos.sort_by_key(|video| &video.key);
        videos.dedup_by_key(|video| &video.key);
        videos
    }

    /// `next` gives the latents and the pixels of each chunk in turn.
    fn write(&self, video: &Video, next: &mut dyn FnMut() -> Result<[Vec<u8>; 2]>) -> Result<()> {
        let mut fill = |paths: &[&Path]| {
            let mut files =
                paths.iter().map(fs_err::File::create).collect::<Result<Vec<_>, _>>()?;
            for _ in chunks_of(video) {
                for ((file, files), bytes) in files.iter_mut().zip(self.all()).zip(next()?) {
                    file.write_all(&files.with_checksums(&bytes))?;
                }
            }
            Ok(())
        };
        write_atomically(&self.latents.path(video), |latents| match &self.pixels {
            Some(files) => write_atomically(&files.path(video), |pixels| fill(&[latents, pixels])),
            None => fill(&[latents]),
        })
    }
}

impl FrameFiles {
    /// Reads the steps' frames as `[steps, …]`, on the CPU. A file is mapped only while it is read,
    /// so neither memory nor the number of maps grows with the corpus.
    pub fn gather(&self, dataset: &Dataset, steps: &[Position]) -> Result<Tensor> {
        let frames: Vec<_> = steps.iter().map(|&step| dataset.frame_of(step)).collect();
        let length = self.frame_bytes();
        let mut bytes = Vec::with_capacity(steps.len() * length);
        for frames in frames.chunk_by(|a, b| a.0 == b.0) {
            let video = &dataset.videos[frames[0].0];
            let file = fs_err::File::open(self.path(video))?;
            // SAFETY: the run's lock keeps other writers out, and we only ever replace these files.
            let all = unsafe { Mmap::map(file.file())? };
            for (_, frame) in frames {
                let stored = all.chunks_exact(length + CHECKSUM_BYTES).nth(*frame);
                match stored.map(|stored| stored.split_at(length)) {
                    Some((frame, sum)) if sum == checksum(frame) => bytes.extend(frame),
                    _ => {
                        fs_err::remove_file(file.path())?;
                        let path = file.path().display();
                        bail!("{path} was damaged; add --resume to make it again")
                    }
                }
            }
        }
        let shape = [&[steps.len() as i64], &self.shape[..]].concat();
        Ok(Tensor::from_data_size(&bytes, &shape, self.kind))
    }

    fn with_checksums(&self, frames: &[u8]) -> Vec<u8> {
        let mut stored = Vec::new();
        for frame in frames.chunks(self.frame_bytes()) {
            stored.extend(frame);
            stored.extend(checksum(frame));
        }
        stored
    }

    fn path(&self, video: &Video) -> PathBuf {
        self.folder.join(format!("{}.{}", video.key, self.extension))
    }

    fn has(&self, video: &Video) -> bool {
        self.path(video).metadata().is_ok_and(|file| file.len() == self.bytes_for(video))
    }

    fn bytes_for(&self, video: &Video) -> u64 {
        (video.frames * (self.frame_bytes() + CHECKSUM_BYTES)) as u64
    }

    fn frame_bytes(&self) -> usize {
        self.shape.iter().product::<i64>() as usize * self.kind.elt_size_in_bytes()
    }
}

fn checksum(frame: &[u8]) -> [u8; CHECKSUM_BYTES] {
    crc32c::crc32c(frame).to_le_bytes()
}

fn chunks_of(video: &Video) -> impl Iterator<Item = Range<usize>> {
    (0..video.frames)
        .step_by(CHUNK_FRAMES)
        .map(|first| first..video.frames.min(first + CHUNK_FRAMES))
}
