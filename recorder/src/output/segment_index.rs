//! Remembers where each moment was written in a series of append-only files, so that a discard can
//! erase everything after a given time.

use std::path::{Path, PathBuf};

use anyhow::Result;
use playtrace_schemas::document::sync_name;
use playtrace_util::shred;

/// The bytes that one flush wrote. They end at offset `end` of file number `file`.
#[derive(Clone, Copy)]
struct Chunk {
    file: usize,
    end: u64,
    oldest_ns: i64,
    newest_ns: i64,
}

pub struct SegmentIndex {
    folder: PathBuf,
    path_of: fn(&Path, usize) -> PathBuf,
    file_count: usize,
    chunks: Vec<Chunk>,
    /// The oldest and newest time written since the last chunk.
    pending_ns: Option<(i64, i64)>,
}

impl SegmentIndex {
    pub fn new(folder: &Path, path_of: fn(&Path, usize) -> PathBuf) -> Self {
        Self { folder: folder.into(), path_of, file_count: 0, chunks: Vec::new(), pending_ns: None }
    }

    /// Makes the next file with `create`. If that fails, its number is not used again.
    pub fn next_file<T>(&mut self, create: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.file_count += 1;
        let created = create(&self.current_file())?;
        sync_name(&self.current_file());
        Ok(created)
    }

    pub fn current_file(&self) -> PathBuf {
        (self.path_of)(&self.folder, self.file_count.saturating_sub(1))
    }

    pub fn note_written(&mut self, t_ns: i64) {
        let (oldest_ns, newest_ns) = self.pending_ns.unwrap_or((t_ns, t_ns));
        self.pending_ns = Some((oldest_ns.min(t_ns), newest_ns.max(t_ns)));
    }

    /// Ends a chunk: from now on, the current file can be cut at its present length.
    pub fn end_chunk(&mut self) -> Result<()> {
        if let Some((oldest_ns, newest_ns)) = self.pending_ns.take() {
            // The length is read by a handle, since Windows lists a stale one for an open file.
            let end = fs_err::File::open(self.current_file())?.metadata()?.len();
            self.chunks.push(Chunk { file: self.file_count - 1, end, oldest_ns, newest_ns });
        }
        Ok(())
    }

    /// Returns the oldest time that erasing from `cutoff_ns` takes, since chunks are erased whole.
    pub fn erasure_start_ns(&self, cutoff_ns: i64) -> i64 {
        let erased = self.chunks[self.chunks_before(cutoff_ns)..].iter();
        erased.map(|chunk| chunk.oldest_ns).fold(cutoff_ns, i64::min)
    }

    /// Overwrites and removes all from `cutoff_ns`, and returns the newest time that is left. No
    /// file may be open. It works from the end, so a kill at any point leaves readable files.
    pub fn erase_from(&mut self, cutoff_ns: i64) -> Result<Option<i64>> {
        self.chunks.truncate(self.chunks_before(cutoff_ns));
        let (last_file, end) = self.chunks.last().map_or((0, 0), |chunk| (chunk.file, chunk.end));
        for file in (last_file..self.file_count).rev() {
            let path = (self.path_of)(&self.folder, file);
            let keep = if file == last_file { end } else { 0 };
            if path.exists() {
                shred::truncate(&path, keep)?;
                if keep == 0 {
                    fs_err::remove_file(&path)?;
                }
            }
        }
        self.file_count = self.chunks.last().map_or(0, |chunk| chunk.file + 1);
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
        let mut index =
            SegmentIndex::new(folder.path(), |folder, file| folder.join(file.to_string()));
        for chunks in [&["12", "34", "56"][..], &["78"]] {
            let mut file = index.next_file(|path| Ok(std::fs::File::create_new(path)?)).unwrap();
            for chunk in chunks {
                file.write_all(chunk.as_bytes()).unwrap();
                chunk.bytes().for_each(|digit| index.note_written((digit - b'0').into()));
                index.end_chunk().unwrap();
            }
        }
        let left = || ["0", "1"].map(|name| std::fs::read_to_string(folder.path().join(name)).ok());
        assert_eq!((index.erasure_start_ns(6), index.erase_from(6).unwrap()), (5, Some(4)));
        assert_eq!(left(), [Some("1234".into()), None]);
        assert_eq!(index.erase_from(i64::MIN).unwrap(), None);
        assert_eq!(left(), [None, None]);
    }
}
