//! What the model reads of every frame, computed once and memory-mapped. Each video has a file of
//! its latents as 16-bit floats and, for a model with a stem, one of its pixels. A file is named
//! after its video's content, in a folder named after the autoencoder's, so it is never stale.
//! Each frame is followed by its checksum.

use std::{
    io::Write,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Result, bail};
use memmap2::Mmap;
use playtrace_loader::{Dataset, Position, Video, prefetched};
use playtrace_schemas::{Size, document::write_atomically};
use rayon::prelude::*;
use tch::{Kind, Tensor};

use crate::{
    config::{Caching, Config},
    models::wam::autoencoder::{CHUNK, frames_from},
    nn::{conv::CELL, tensors},
    train::{fit::Control, process_group::Team},
};

/// Each holds a chunk of frames in memory.
const MAX_DECODERS: usize = 8;
const CHECKSUM_BYTES: usize = size_of::<u32>();

pub struct FrameCache {
    pub latents: Files,
    pub pixels: Option<Files>,
    size: Size,
}

/// One for each video.
pub struct Files {
    folder: PathBuf,
    extension: &'static str,
    /// Of one frame.
    shape: [i64; 3],
    kind: Kind,
}

impl FrameCache {
    /// The folder must belong to one autoencoder. Nothing is read or written yet.
    pub fn at(folder: &Path, config: &Config) -> Self {
        let files =
            |extension, shape, kind| Files { folder: folder.into(), extension, shape, kind };
        let (side, channels) = (i64::from(config.picture), config.autoencoder.channels);
        Self {
            latents: files("f16", [channels, side / CELL, side / CELL], Kind::Half),
            pixels: (config.model.stem > 0).then(|| files("rgb", [side, side, 3], Kind::Uint8)),
            size: config.picture_size(),
        }
    }

    /// The same for a tokenizer's tokens, in place of latents.
    pub fn of_tokens(folder: &Path, size: Size) -> Self {
        let shape = [1, i64::from(size.height) / CELL, i64::from(size.width) / CELL];
        let latents = Files { folder: folder.into(), extension: "i16", shape, kind: Kind::Int16 };
        Self { latents, pixels: None, size }
    }

    /// Full, if a run in `run` that reads so many `frames` is to have it.
    pub fn filled(
        self,
        (dataset, encode): (&Dataset, &dyn Fn(&Tensor) -> Tensor),
        (caching, frames, run): (Caching, f64, &Path),
        team: &Team,
        control: Control,
    ) -> Result<Option<Self>> {
        let is_wanted = match caching {
            Caching::Auto => self.is_worth_filling(dataset, frames, run),
            caching => caching == Caching::Always,
        };
        if !team.any_at_last(is_wanted)? {
            control
                .progress
                .note("latents are not cached, so each window is decoded as it is drawn");
            return Ok(None);
        }
        self.fill(dataset, encode, team, control).map(|()| Some(self))
    }

    /// When it is full.
    pub fn bytes(&self, dataset: &Dataset) -> u64 {
        dataset.videos.iter().map(|video| self.bytes_for(video)).sum()
    }

    /// Whether filling it is less work than decoding so many `frames`, and leaves half of the free
    /// space on the disk of the `run`.
    fn is_worth_filling(&self, dataset: &Dataset, frames: f64, run: &Path) -> bool {
        let missing = self.missing(dataset);
        let bytes: u64 = missing.iter().map(|video| self.bytes_for(video)).sum();
        missing.iter().map(|video| video.frames as f64).sum::<f64>() <= frames
            && fs4::available_space(run).is_ok_and(|free| bytes <= free / 2)
    }

    /// Makes the files that it lacks, of which each process takes a share.
    fn fill(
        &self,
        dataset: &Dataset,
        encode: &dyn Fn(&Tensor) -> Tensor,
        team: &Team,
        control: Control,
    ) -> Result<()> {
        fs_err::create_dir_all(&self.latents.folder)?;
        let missing = self.missing(dataset);
        // So that all have the same list.
        team.wait_for_all()?;
        let videos = &missing[team.share_of(missing.len())];
        let chunks: Vec<(&Video, Range<usize>)> =
            videos.iter().flat_map(|&video| chunks_of(video).map(move |it| (video, it))).collect();
        let at_once = chunks.chunks(rayon::current_num_threads().min(MAX_DECODERS));
        let decode = |(video, frames): &(&Video, Range<usize>)| decoded(video, frames, self.size);
        let decoded = at_once.flat_map(|chunks| chunks.par_iter().map(decode).collect::<Vec<_>>());
        if !chunks.is_empty() {
            control.progress.stage("latents", 0, chunks.len() as u64);
        }
        prefetched(decoded, |next| {
            let mut next_chunk = || {
                control.ensure_running()?;
                let rgb = next()?;
                let latents = encode(&frames_from(&rgb, self.size.width));
                control.progress.advance("");
                Ok([tensors::bytes(&latents.to_kind(self.latents.kind)), rgb])
            };
            videos.iter().try_for_each(|video| self.write(video, &mut next_chunk))
        })?;
        team.wait_for_all()?;
        // Until the folder is opened again, NFS may remember that the others' files were missing.
        Ok(fs_err::read_dir(&self.latents.folder).map(drop)?)
    }

    fn bytes_for(&self, video: &Video) -> u64 {
        self.all().map(|files| files.bytes_for(video)).sum()
    }

    fn all(&self) -> impl Iterator<Item = &Files> {
        [&self.latents].into_iter().chain(&self.pixels)
    }

    /// Two recordings may have the same video, and only one may write its files.
    fn missing<'a>(&self, dataset: &'a Dataset) -> Vec<&'a Video> {
        let is_missing = |video: &&Video| !self.all().all(|files| files.has(video));
        let mut videos: Vec<&Video> = dataset.videos.iter().filter(is_missing).collect();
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

impl Files {
    /// `[steps, …]`, on the CPU. A file is mapped only while it is read, so neither memory nor the
    /// number of maps grows with the corpus.
    pub fn gather(&self, dataset: &Dataset, steps: &[Position]) -> Result<Tensor> {
        let frames: Vec<(usize, usize)> =
            steps.iter().map(|&step| dataset.frame_of(step)).collect();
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
                        bail!(
                            "{} was damaged; add --resume to make it again",
                            file.path().display()
                        )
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
    let length = CHUNK as usize;
    (0..video.frames).step_by(length).map(move |first| first..video.frames.min(first + length))
}

fn decoded(video: &Video, frames: &Range<usize>, size: Size) -> Result<Vec<u8>> {
    if frames.start == 0 {
        video.verify(size)?;
    }
    video.pictures(frames.clone(), size)
}
