//! Gives one interface to a folder on a disk or in a bucket, for code that need not know which.

use std::{
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use playtrace_schemas::{
    checksum::{sha256_of, sha256_of_file},
    corpus::{Correction, Corrections, LiveFile, Manifest},
    document::{self, Document},
    folder::is_remote,
};
use tempfile::NamedTempFile;

use crate::{Access, Bucket, Cache, Lease, RemoteFile};

#[derive(Clone)]
pub enum Location {
    Disk(PathBuf),
    Remote(Bucket, Cache),
}

impl Location {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(match is_remote(path) {
            true => Self::Remote(Bucket::open(path, &Access::default())?, Cache::open()?),
            false => Self::Disk(path.into()),
        })
    }

    pub fn within(&self, folder: &str) -> Self {
        match self {
            Self::Disk(path) => Self::Disk(path.join(folder)),
            Self::Remote(bucket, cache) => Self::Remote(bucket.within(folder), cache.clone()),
        }
    }

    /// Returns the path or the address that users know the location by.
    pub fn name(&self) -> PathBuf {
        match self {
            Self::Disk(path) => path.clone(),
            Self::Remote(bucket, _) => bucket.url("").into(),
        }
    }

    /// Reads the manifest of the corpus here.
    pub fn manifest(&self) -> Result<Manifest> {
        let Self::Remote(bucket, _) = self else { return Manifest::open(&self.name()) };
        let (json, _) = bucket.read(Manifest::FILE)?.with_context(|| {
            format!("{} holds no corpus; give one, as made by `playtrace curate`", bucket.url(""))
        })?;
        Manifest::parse(&*json, bucket.url(Manifest::FILE).as_ref())
    }

    /// Reads the corrections that are saved in the corpus here, applied or not.
    pub fn corrections(&self) -> Result<Corrections> {
        if let Self::Disk(corpus) = self {
            return Corrections::read(corpus);
        }
        let folder = self.within(Correction::FOLDER);
        let mut names: Vec<String> = folder.list()?.into_iter().map(|(name, _)| name).collect();
        names.sort();
        let mut corrections = Corrections::default();
        for name in names.iter().filter(|name| !name.contains('/')) {
            let content = folder.read(name)?.unwrap_or_default();
            corrections.add_file(&folder.name().join(name), &content)?;
        }
        Ok(corrections)
    }

    /// Returns a local path to a corpus's file, after checking its content against the manifest.
    pub fn verified(&self, file: &LiveFile) -> Result<Lease> {
        let Self::Remote(bucket, cache) = self else {
            return file.verified_in(&self.name()).map(Lease::from);
        };
        let url = self.checked_url(file)?;
        let is_intact = |kept: &Lease| sha256_of_file(kept).is_ok_and(|sum| sum == file.sha256);
        if let Some(kept) = cache.get(&file.sha256).filter(is_intact) {
            return Ok(kept);
        }
        let (content, _) = bucket.read(&file.path)?.with_context(|| LiveFile::missing(&url))?;
        ensure!(sha256_of(&content) == file.sha256, LiveFile::changed(&url));
        cache.put(&file.sha256, &content)
    }

    /// Opens a file in a bucket for reading by blocks, given its listed size. A disk gives `None`.
    pub fn streamed(&self, file: &LiveFile, bytes: Option<u64>) -> Result<Option<Arc<RemoteFile>>> {
        let Self::Remote(bucket, cache) = self else { return Ok(None) };
        let url = self.checked_url(file)?;
        let bytes = bytes.with_context(|| LiveFile::missing(url))?;
        Ok(Some(RemoteFile::new(bucket.clone(), cache.clone(), file.clone(), bytes)))
    }

    /// Lists the name and size of every file below here. A folder that does not exist is empty.
    pub fn list(&self) -> Result<Vec<(String, u64)>> {
        let folder = match self {
            Self::Remote(bucket, _) => {
                let objects = bucket.list()?.into_iter();
                return Ok(objects.map(|object| (object.name, object.bytes)).collect());
            }
            Self::Disk(folder) => folder,
        };
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((found, entry)) if found.is_file() => {
                    let name = entry.path().strip_prefix(folder)?.to_string_lossy();
                    files.push((name.replace('\\', "/"), found.len()));
                }
                Err(error)
                    if error.io_error().map(io::Error::kind) != Some(ErrorKind::NotFound) =>
                {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        Ok(files)
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Remote(bucket, _) => Ok(bucket.read(name)?.map(|(content, _)| content)),
            Self::Disk(folder) => match fs_err::read(folder.join(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                content => Ok(Some(content?)),
            },
        }
    }

    /// Writes a file whole or not at all, however many processes write it at once.
    pub fn write(&self, name: &str, content: Vec<u8>) -> Result<()> {
        match self {
            Self::Remote(bucket, _) => bucket.write(name, content),
            Self::Disk(folder) => write_whole(&folder.join(name), |file| file.write_all(&content)),
        }
    }

    /// Copies a corpus's file from under `from`, whole or not at all. On a disk it keeps its time.
    pub fn send(&self, file: &LiveFile, from: &Path) -> Result<()> {
        let path = file.path_in(from)?;
        match self {
            Self::Remote(bucket, _) => {
                bucket.put_file(&path, &file.path, &file.sha256, &mut |_| {})
            }
            Self::Disk(folder) => write_whole(&file.path_in(folder)?, |copy| {
                let mut original = fs_err::File::open(&path)?.into_file();
                io::copy(&mut original, copy)?;
                let _ = copy.set_modified(original.metadata()?.modified()?);
                Ok(())
            }),
        }
    }

    /// Deletes files. On a disk, the folders that this empties go too, even the location's own.
    pub fn remove<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let folder = match self {
            Self::Remote(bucket, _) => return bucket.remove(names),
            Self::Disk(folder) => folder,
        };
        for path in names.into_iter().map(|name| folder.join(name)) {
            if path.exists() {
                fs_err::remove_file(&path)?;
            }
            let mut parents = path.ancestors().skip(1).take_while(|dir| dir.starts_with(folder));
            let _ = parents.try_for_each(std::fs::remove_dir);
        }
        Ok(())
    }

    /// Returns a file's address. Its checksum names it in the cache, and so must not be a path.
    fn checked_url(&self, file: &LiveFile) -> Result<String> {
        let url = file.path_in(&self.name())?.display().to_string();
        let is_hex = file.sha256.len() == 64 && file.sha256.bytes().all(|c| c.is_ascii_hexdigit());
        ensure!(is_hex, LiveFile::changed(&url));
        Ok(url)
    }
}

fn write_whole(path: &Path, fill: impl FnOnce(&mut std::fs::File) -> io::Result<()>) -> Result<()> {
    let folder = path.with_file_name("");
    fs_err::create_dir_all(&folder)?;
    let write = || {
        // The file gets the usual permissions, where a temporary one would be its owner's alone.
        let mut partial: NamedTempFile =
            tempfile::Builder::new().make_in(&folder, |path| std::fs::File::create_new(path))?;
        fill(partial.as_file_mut())?;
        partial.as_file().sync_data()?;
        partial.persist(path).map_err(|failure| failure.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    document::sync_name(path);
    Ok(())
}
