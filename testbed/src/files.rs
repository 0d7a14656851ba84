//! Reading back what a command wrote, and finding the files that tests read.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::corpus::{Episode, Manifest, Step, Table, read_table};

/// All the rows of a corpus.
pub struct Corpus {
    folder: PathBuf,
    pub manifest: Manifest,
    pub episodes: Vec<Episode>,
    pub steps: Vec<Step>,
}

impl Corpus {
    pub fn read(folder: &Path) -> Result<Self> {
        let manifest = Manifest::open(folder)?;
        let (mut episodes, mut steps) = (Vec::new(), Vec::new());
        for entry in &manifest.recordings {
            append_rows(&entry.episodes.path_in(folder)?, &mut episodes)?;
            append_rows(&entry.steps.path_in(folder)?, &mut steps)?;
        }
        Ok(Self { folder: folder.into(), manifest, episodes, steps })
    }

    /// Each step's picture as RGB rows, decoded by the ffmpeg program rather than by our code.
    pub fn pictures(&self) -> Result<Vec<Vec<u8>>> {
        let mut pictures = Vec::new();
        for episode in &self.episodes {
            let Some((video, start)) = episode.video.as_ref().zip(episode.video_start) else {
                continue;
            };
            let mut ffmpeg = Command::new("ffmpeg");
            ffmpeg.args(["-v", "error", "-i"]).arg(self.folder.join(video));
            let output = ffmpeg.args(["-f", "rawvideo", "-pix_fmt", "rgb24", "-"]).output()?;
            let complaint = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success() && complaint.is_empty(), "{video}: {complaint}");
            let frames = output.stdout.chunks((episode.width * episode.height * 3) as usize);
            pictures
                .extend(frames.skip(start as usize).take(episode.steps as usize).map(Vec::from));
        }
        Ok(pictures)
    }

    pub fn column<T>(&self, of: impl Fn(&Step) -> T) -> Vec<T> {
        self.steps.iter().map(of).collect()
    }

    pub fn sum(&self, of: impl Fn(&Step) -> f64) -> f64 {
        self.steps.iter().map(of).sum()
    }
}

fn append_rows<T: Table>(path: &Path, rows: &mut Vec<T>) -> Result<()> {
    read_table(path, |row| {
        rows.push(row);
        Ok(())
    })
}

/// Every file under `folder`, by its path within it, with its bytes.
pub fn snapshot(folder: &Path) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let mut files = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.insert(entry.path().strip_prefix(folder)?.into(), fs_err::read(entry.path())?);
        }
    }
    Ok(files)
}

pub fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    for (path, bytes) in snapshot(from)? {
        let path = to.join(path);
        fs_err::create_dir_all(path.parent().unwrap_or(to))?;
        fs_err::write(path, bytes)?;
    }
    Ok(())
}

/// A stored recording, corpus or run of a released format, such as `v1/corpus`.
pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// Other people's recordings, which cannot be kept in this repository.
pub fn sample(name: &str) -> Result<PathBuf> {
    let samples = std::env::var_os("PLAYTRACE_SAMPLES");
    let path = samples.map(|samples| Path::new(&samples).join(name)).filter(|path| path.exists());
    path.with_context(|| format!("PLAYTRACE_SAMPLES names no folder with {name}"))
}
