//! Keeps parts of buckets on this machine, within a limit that all its processes share.
//!
//! A file is named after its content, so none goes stale. A file in use is locked, and the others
//! are evicted in order of last use. A scratch folder counts as the size that its owner reserved.

use std::{
    env,
    fs::{File, TryLockError},
    io::{Read, Seek, Write},
    ops::Deref,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

const LIMIT_VARIABLE: &str = "PLAYTRACE_CACHE_GB";
const DEFAULT_GB: f64 = 20.0;
/// Counting the files takes a while, so each eviction frees this share of the limit besides.
const HEADROOM: f64 = 0.1;
const POLL_INTERVAL: Duration = Duration::from_millis(200);
const FILES: &str = "files";
const WORK: &str = "work";
const LOCK: &str = "lock";

#[derive(Clone)]
pub struct Cache {
    folder: PathBuf,
    limit: u64,
}

/// A file that is not evicted while this value lives.
pub struct Lease {
    path: PathBuf,
    _lock: Option<File>,
}

/// An empty work folder. It is deleted on drop or, after a kill, when room is next needed.
pub struct Scratch {
    path: PathBuf,
    _lock: File,
    _folder: TempDir,
}

/// The lock on the whole cache, and a count of the cache's bytes that is never too low.
struct Usage {
    file: File,
    bytes: u64,
}

impl Cache {
    pub fn open() -> Result<Self> {
        let given = env::var(LIMIT_VARIABLE).ok().filter(|text| !text.is_empty());
        let gigabytes = given.as_ref().map_or(Some(DEFAULT_GB), |text| text.trim().parse().ok());
        let gigabytes = gigabytes.filter(|&size| size > 0.0).with_context(|| {
            format!("{LIMIT_VARIABLE} is {:?}; give a number above 0", given.unwrap_or_default())
        })?;
        let folder = playtrace_util::cache_folder()
            .context("there is no home folder; set PLAYTRACE_CACHE")?;
        Self::at(folder.join("buckets"), (gigabytes * 1e9) as u64)
    }

    fn at(folder: PathBuf, limit: u64) -> Result<Self> {
        [FILES, WORK].iter().try_for_each(|name| fs_err::create_dir_all(folder.join(name)))?;
        Ok(Self { folder: fs_err::canonicalize(folder)?, limit })
    }

    pub(crate) fn get(&self, name: &str) -> Option<Lease> {
        let path = self.folder.join(FILES).join(name);
        let file = File::options().read(true).write(true).open(&path).ok()?;
        let _ = (file.lock_shared(), file.set_modified(SystemTime::now()));
        // It may have gone just before it was locked.
        path.exists().then_some(Lease { path, _lock: Some(file) })
    }

    /// Stores a file. Only files in use can take the cache beyond its limit.
    pub(crate) fn put(&self, name: &str, content: &[u8]) -> Result<Lease> {
        let mut usage = self.lock_usage()?;
        if usage.bytes.saturating_add(content.len() as u64) > self.limit {
            self.recount_and_evict(&mut usage, content.len() as u64)?;
        }
        usage.add(content.len() as u64)?;
        let [partial, path] = ["partial", name].map(|name| self.folder.join(FILES).join(name));
        fs_err::write(&partial, content)?;
        fs_err::rename(&partial, &path)?;
        self.get(name).with_context(|| format!("{} cannot be opened", path.display()))
    }

    /// Reads a file, or makes and stores it. Only its length shows whether a power cut has torn it.
    pub(crate) fn read_or_make(
        &self,
        name: &str,
        bytes: u64,
        make: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
        let kept = self.get(name).and_then(|lease| fs_err::read(&*lease).ok());
        if let Some(content) = kept.filter(|content| content.len() as u64 == bytes) {
            return Ok(content);
        }
        let content = make()?;
        self.put(name, &content)?;
        Ok(content)
    }

    /// Deletes the files whose names begin with a SHA-256 that `is_dead`.
    pub fn evict(&self, is_dead: impl Fn(&str) -> bool) -> Result<()> {
        let _usage = self.lock_usage()?;
        for entry in fs_err::read_dir(self.folder.join(FILES))? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().split('.').next().is_some_and(&is_dead) {
                fs_err::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Reserves a work folder of `bytes`, and waits until other processes have left room for it.
    pub fn scratch(&self, bytes: u64) -> Result<Scratch> {
        ensure!(
            bytes <= self.limit,
            "it has {:.3} GB, and the cache may hold {}; raise {LIMIT_VARIABLE}",
            bytes as f64 / 1e9,
            self.limit as f64 / 1e9
        );
        loop {
            let mut usage = self.lock_usage()?;
            // Each command asks once for an empty folder, which clears away those of dead processes.
            if bytes == 0 || usage.bytes.saturating_add(bytes) > self.limit {
                self.recount_and_evict(&mut usage, bytes)?;
            }
            if bytes == 0 || usage.bytes + bytes <= self.limit {
                usage.add(bytes)?;
                let prefix = format!("{bytes}-");
                let folder = TempDir::with_prefix_in(prefix, self.folder.join(WORK))?;
                let lock = File::create(folder.path().join(LOCK))?;
                let path = folder.path().join(FILES);
                lock.lock()?;
                fs_err::create_dir(&path)?;
                return Ok(Scratch { path, _lock: lock, _folder: folder });
            }
            drop(usage);
            thread::sleep(POLL_INTERVAL);
        }
    }

    fn lock_usage(&self) -> Result<Usage> {
        let path = self.folder.join(LOCK);
        let file = fs_err::OpenOptions::new().read(true).write(true).create(true).open(&path)?;
        let mut file = file.into_file();
        file.lock().with_context(|| {
            format!("cannot lock {}; set PLAYTRACE_CACHE to a local disk", path.display())
        })?;
        let mut bytes = [0; 8];
        let bytes = file.read_exact(&mut bytes).map_or(self.limit, |()| u64::from_le_bytes(bytes));
        Ok(Usage { file, bytes })
    }

    /// Counts the cache afresh, and evicts what it can until `bytes` and the headroom are free.
    fn recount_and_evict(&self, usage: &mut Usage, bytes: u64) -> Result<()> {
        let wanted = bytes + (self.limit as f64 * HEADROOM) as u64;
        usage.bytes = 0;
        for entry in fs_err::read_dir(self.folder.join(WORK))? {
            let entry = entry?;
            if remove_if_unused(&entry.path().join(LOCK), || fs_err::remove_dir_all(entry.path())) {
                continue;
            }
            let name = entry.file_name();
            let asked = name.to_str().and_then(|name| name.split('-').next()?.parse().ok());
            usage.bytes += asked.unwrap_or(0);
        }
        let mut files = Vec::new();
        for entry in fs_err::read_dir(self.folder.join(FILES))? {
            let entry = entry?;
            let found = entry.metadata()?;
            files.push((found.modified()?, found.len(), entry.path()));
            usage.bytes += found.len();
        }
        files.sort();
        for (_, bytes, path) in files {
            if usage.bytes + wanted > self.limit
                && remove_if_unused(&path, || fs_err::remove_file(&path))
            {
                usage.bytes -= bytes;
            }
        }
        Ok(())
    }
}

/// Calls `remove` unless a process holds `lock`, and returns whether that removed anything.
fn remove_if_unused(lock: &Path, remove: impl FnOnce() -> std::io::Result<()>) -> bool {
    let file = File::open(lock);
    let is_held = |file: &File| matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    !file.as_ref().is_ok_and(is_held) && remove().is_ok()
}

impl Usage {
    fn add(&mut self, bytes: u64) -> Result<()> {
        self.bytes += bytes;
        self.file.rewind()?;
        Ok(self.file.write_all(&self.bytes.to_le_bytes())?)
    }
}

impl Drop for Usage {
    /// Closing the file would not unlock it, if the process has forked meanwhile.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl From<PathBuf> for Lease {
    /// Wraps a file that is not in the cache.
    fn from(path: PathBuf) -> Self {
        Self { path, _lock: None }
    }
}

impl Deref for Lease {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn small_cache() -> (TempDir, Cache) {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::at(folder.path().into(), 1000).unwrap();
        (folder, cache)
    }

    fn put(cache: &Cache, name: &str, age_s: u64) -> Lease {
        let lease = cache.put(name, &[0; 300]).unwrap();
        let used = SystemTime::now() - Duration::from_secs(age_s);
        File::options().write(true).open(&*lease).unwrap().set_modified(used).unwrap();
        lease
    }

    #[test]
    fn the_longest_unused_goes_first_and_a_file_in_use_never() {
        let (_folder, cache) = small_cache();
        let _in_use = put(&cache, "a", 30);
        put(&cache, "b", 20);
        put(&cache, "c", 10);
        cache.get("b").unwrap();
        put(&cache, "d", 0);
        let kept = ["a", "b", "c", "d"].map(|name| cache.get(name).is_some());
        assert_eq!(kept, [true, true, false, true]);
    }

    #[test]
    fn a_scratch_folder_evicts_files_and_abandoned_folders_and_waits_for_those_in_use() {
        let (folder, cache) = small_cache();
        let dead = folder.path().join(WORK).join("900-killed");
        fs_err::create_dir(&dead).unwrap();
        put(&cache, "a", 0);
        let first = cache.scratch(800).unwrap();
        assert!(cache.get("a").is_none() && !dead.exists());

        let path = first.to_owned();
        let second = thread::spawn({
            let cache = cache.clone();
            move || cache.scratch(800).map(|_| path.exists()).unwrap()
        });
        drop(first);
        assert!(!second.join().unwrap());
        assert!(cache.scratch(1001).err().unwrap().to_string().contains(LIMIT_VARIABLE));
    }
}
