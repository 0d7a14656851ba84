//! Where in a row of append-only files each moment was written, so that its tail can be erased.

use std::path::{Path, PathBuf};

use anyhow::Result;
use playtrace_schemas::document::sync_name;
use playtrace_util::shred;

/// What one flush wrote.
#[derive(Clone, Copy)]
struct Chunk {
    file: usize,
    end: u64,
    oldest_ns: i64,
    newest_ns: i64,
}

pub struct Trail {
    folder: PathBuf,
    name: fn(&Path, usize) -> PathBuf,
    files: usize,
    chunks: Vec<Chunk>,
    /// The oldest and newest time written since the last chunk.
    pending_ns: Option<(i64, i64)>,
}

impl Trail {
    pub fn new(folder: &Path, name: fn(&Path, usize) -> PathBuf) -> Self {
        Self { folder: folder.into(), name, files: 0, chunks: Vec::new(), pending_ns: None }
    }

    /// Makes the next file with `create`. If that fails, its number is not used again.
    pub fn next_file<T>(&mut self, create: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.files += 1;
        let created = create(&self.current_file())?;
        sync_name(&self.current_file());
        Ok(created)
    }

    pub fn current_file(&self) -> PathBuf {
        (self.name)(&self.folder, self.files.saturating_sub(1))
    }

    pub fn wrote(&mut self, t_ns: i64) {
        let (oldest_ns, newest_ns) = self.pending_ns.unwrap_or((t_ns, t_ns));
        self.pending_ns = Some((oldest_ns.min(t_ns), newest_ns.max(t_ns)));
    }

    /// The current file can be cut at its present length.
    pub fn flushed(&mut self) -> Result<()> {
        if let Some((oldest_ns, newest_ns)) = self.pending_ns.take() {
            // By a handle: on Windows, a folder's listing lags behind a file that is open.
            let end = fs_err::File::open(self.current_file())?.metadata()?.len();
            self.chunks.push(Chunk { file: self.files - 1, end, oldest_ns, newest_ns });
        }
        Ok(())
    }

    /// The oldest time that goes if all from `cutoff_ns` must, as chunks go whole.
    pub fn reach_of(&self, cutoff_ns: i64) -> i64 {
        let erased = self.chunks[self.chunks_before(cutoff_ns)..].iter();
        erased.map(|chunk| chunk.oldest_ns).fold(cutoff_ns, i64::min)
    }

    /// Overwrites and removes all from `cutoff_ns`, and returns the newest time that is left.
    /// No file may be open. It works from the end, so a kill at any point leaves readable files.
    pub fn erase_from(&mut self, cutoff_ns: i64) -> Result<Option<i64>> {
        self.chunks.truncate(self.chunks_before(cutoff_ns));
        let (last_file, end) = self.chunks.last().map_or((0, 0), |chunk| (chunk.file, chunk.end));
        for file in (last_file..self.files).rev() {
            let path = (self.name)(&self.folder, file);
            let keep = if file == last_file { end } else { 0 };
            if path.exists() {
                shred::truncate(&path, keep)?;
                if keep == 0 {
                    fs_err::remove_file(&path)?;
                }
            }
        }
        self.files = self.chunks.last().map_or(0, |chunk| chunk.file + 1);
        Ok(self.chunks.iter().map(|chunk| chunk.newest_ns).max())
    }

    fn chunks_before(&self, cutoff_ns: i64) -> usize {
        self.chunks.iter().take_while(|chunk| chunk.newest_ns < cutoff_ns).count()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn erasing_takes_whole_chunks_and_later_files_and_can_be_repeated() {
        let folder = tempfile::tempdir().unwrap();
        let mut trail = Trail::new(folder.path(), |folder, index| folder.join(index.to_string()));
        for chunks in [&["12", "34", "56"][..], &["78"]] {
            let mut file = trail.next_file(|path| Ok(std::fs::File::create_new(path)?)).unwrap();
            for chunk in chunks {
                file.write_all(chunk.as_bytes()).unwrap();
                chunk.bytes().for_each(|digit| trail.wrote((digit - b'0').into()));
                trail.flushed().unwrap();
            }
        }
        let left = || ["0", "1"].map(|name| std::fs::read_to_string(folder.path().join(name)).ok());
        assert_eq!((trail.reach_of(6), trail.erase_from(6).unwrap()), (5, Some(4)));
        assert_eq!(left(), [Some("1234".into()), None]);
        assert_eq!(trail.erase_from(i64::MIN).unwrap(), None);
        assert_eq!(left(), [None, None]);
    }
}
