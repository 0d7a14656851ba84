//! What the model reads of every frame, computed once and memory-mapped. Each video has a file of
//! its latents as 16-bit floats and, for a model with a stem, one of its pixels.

use std::{
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::Result;
use memmap2::Mmap;
use playtrace_loader::{Dataset, Position};
use playtrace_schemas::document::write_atomically;
use tch::{Kind, Tensor};

use crate::{
    autoencoder::{Autoencoder, CELL, CHUNK, frames_from},
    config::Config,
    fit::Control,
    tensors,
};

pub struct FrameCache {
    videos: Vec<Mmap>,
    /// Of one frame.
    shape: [i64; 3],
    kind: Kind,
}

impl FrameCache {
    /// The folder must belong to this one autoencoder.
    pub fn of_latents(
        folder: &Path,
        dataset: &Dataset,
        autoencoder: &Autoencoder,
        config: &Config,
        control: Control,
    ) -> Result<Self> {
        let side = i64::from(config.picture) / CELL;
        let shape = [config.autoencoder.channels, side, side];
        let encode = |frames: Tensor| autoencoder.encode(&frames).to_kind(Kind::Half);
        let cache = Self { videos: Vec::new(), shape, kind: Kind::Half };
        cache.filled((folder, "latents", "f16"), dataset, config, &encode, control)
    }

    pub fn of_pixels(
        folder: &Path,
        dataset: &Dataset,
        config: &Config,
        control: Control,
    ) -> Result<Self> {
        let side = i64::from(config.picture);
        let cache = Self { videos: Vec::new(), shape: [side, side, 3], kind: Kind::Uint8 };
        cache.filled((folder, "pixels", "rgb"), dataset, config, &|frames| frames, control)
    }

    /// `[steps, …]`, on the CPU.
    pub fn gather(&self, dataset: &Dataset, steps: &[Position]) -> Tensor {
        let frame_bytes = self.frame_bytes();
        let mut bytes = Vec::with_capacity(steps.len() * frame_bytes);
        for (video, frame) in steps.iter().map(|&step| dataset.frame_of(step)) {
            bytes.extend_from_slice(&self.videos[video][frame * frame_bytes..][..frame_bytes]);
        }
        Tensor::from_data_size(
            &bytes,
            &[&[steps.len() as i64], &self.shape[..]].concat(),
            self.kind,
        )
    }

    /// Makes the files that the folder lacks.
    fn filled(
        mut self,
        (folder, title, extension): (&Path, &str, &str),
        dataset: &Dataset,
        config: &Config,
        convert: &dyn Fn(Tensor) -> Tensor,
        control: Control,
    ) -> Result<Self> {
        fs_err::create_dir_all(folder)?;
        control.progress.stage(title, 0, dataset.videos.len() as u64);
        for video in &dataset.videos {
            let path = folder.join(format!("{}.{extension}", video.key));
            let write = |partial: &Path| {
                let mut file = BufWriter::new(fs_err::File::create(partial)?);
                let (mut chunk, mut frames_read) = (Vec::new(), 0);
                video.read(0..video.frames, config.picture_size(), &mut |rgb| {
                    chunk.extend_from_slice(rgb);
                    frames_read += 1;
                    if frames_read % CHUNK as usize == 0 || frames_read == video.frames {
                        control.ensure_running()?;
                        file.write_all(&tensors::bytes(&convert(frames_from(
                            &chunk,
                            config.picture,
                        ))))?;
                        chunk.clear();
                    }
                    Ok(())
                })?;
                Ok(file.flush()?)
            };
            let bytes = (video.frames * self.frame_bytes()) as u64;
            if !path.metadata().is_ok_and(|file| file.len() == bytes) {
                write_atomically(&path, write)?;
            }
            // SAFETY: the run's lock keeps other writers out, and we only ever replace these files.
            self.videos.push(unsafe { Mmap::map(fs_err::File::open(&path)?.file())? });
            control.progress.advance("");
        }
        Ok(self)
    }

    fn frame_bytes(&self) -> usize {
        self.shape.iter().product::<i64>() as usize * self.kind.elt_size_in_bytes()
    }
}
