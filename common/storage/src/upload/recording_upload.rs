//! Uploads one recording. Its copy in the bucket is whole exactly when it has `recording.json`.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    checksum::sha256_of_file,
    document::Document,
    recording::{self, Cuts, Manifest},
};
use playtrace_util::progress::Progress;
use serde::{Deserialize, Serialize};

use crate::{Bucket, Object, bucket::pieces};

/// The checksums of the files as the tester's machine had them.
#[derive(Serialize, Deserialize)]
pub struct Checksums {
    outline: String,
    pub sha256: BTreeMap<String, String>,
}

impl Document for Checksums {
    const FILE: &'static str = "upload.json";
    const FORMAT: &'static str = "playtrace-upload";
    const VERSION: u32 = 1;
}

pub struct RecordingUpload {
    folder: PathBuf,
    bucket: Bucket,
    /// The local files' names and sizes, with the manifest last.
    files: Vec<(String, u64)>,
    remote: BTreeMap<String, Object>,
}

impl RecordingUpload {
    pub fn new(folder: &Path, bucket: &Bucket) -> Result<Self> {
        ensure!(
            !folder.join(recording::CUT_FOLDER).exists(),
            "a cut of it was interrupted; open it in `playtrace studio`, which finishes that"
        );
        let safe = |c: char| if c.is_ascii_alphanumeric() { c } else { '-' };
        let bucket =
            bucket.within(&Manifest::read(folder)?.id.chars().map(safe).collect::<String>());
        let files = recording::contents(folder)?;
        let remote = bucket.list()?.into_iter().map(|found| (found.name.clone(), found)).collect();
        Ok(Self { folder: folder.into(), bucket, files, remote })
    }

    /// Compares only names and sizes, so that an evening's upload does not read every earlier one.
    pub fn is_complete(&self) -> bool {
        let has = |(name, bytes): &(String, u64)| {
            self.remote.get(name).is_some_and(|object| object.bytes == *bytes)
        };
        self.files.iter().all(has) && self.extras().next().is_none()
    }

    pub fn send(&self, bytes_sent: &mut u64, progress: &dyn Progress) -> Result<()> {
        let checksums = self.checksums()?;
        self.check_right_to_replace(&checksums)?;
        if self.remote.contains_key(Manifest::FILE) {
            self.bucket.remove([Manifest::FILE])?;
        }
        // The checksums go first, so that no other copy can take up an upload that is cut off.
        self.bucket.write(Checksums::FILE, checksums.to_json()?.into())?;
        self.bucket.remove(self.extras())?;
        progress.note(&format!("{} → {}", self.folder.display(), self.bucket.url("")));
        let total = self.files.iter().map(|(_, bytes)| pieces(*bytes).count() as u64).sum();
        progress.stage("uploading", 0, total);
        for (name, _) in &self.files {
            let mut on_piece = |bytes| {
                *bytes_sent += bytes;
                progress.advance("");
            };
            let sha256 = &checksums.sha256[name];
            // A key that may list only its own folder is refused, when it asks for what is not there.
            let found =
                self.remote.contains_key(name).then(|| self.bucket.head(name)).transpose()?;
            match found.flatten() {
                Some((object, sum)) if sum.as_ref() == Some(sha256) => {
                    pieces(object.bytes).for_each(|_| on_piece(0));
                }
                _ => self.bucket.put_file(&self.folder.join(name), name, sha256, &mut on_piece)?,
            }
        }
        Ok(())
    }

    /// Reads every byte back first. Files that are not the recording's stay, with their folder.
    pub fn verify_and_delete(&self, progress: &dyn Progress) -> Result<()> {
        progress.stage("verifying", 0, self.files.len() as u64);
        for (name, _) in &self.files {
            let found = self.bucket.head(name)?;
            let there = found.map(|(object, _)| self.bucket.download(&object, io::sink()));
            ensure!(
                there.transpose()? == Some(sha256_of_file(&self.folder.join(name))?),
                "{} differs from the file here, so nothing was deleted; if this one is right, \
                 delete that and upload again",
                self.bucket.url(name)
            );
            progress.advance("");
        }
        // The manifest goes first, so that what a kill leaves is never taken for the recording.
        for (name, _) in self.files.iter().rev() {
            fs_err::remove_file(self.folder.join(name))?;
        }
        recording::remove_remains(&self.folder);
        Ok(())
    }

    /// Lists the segments and event files that only the bucket has.
    fn extras(&self) -> impl Iterator<Item = &str> {
        let is_here = |name: &str| self.files.iter().any(|(own, _)| own == name);
        let names = self.remote.keys().map(String::as_str);
        names.filter(move |name| recording::is_data_file(name) && !is_here(name))
    }

    fn checksums(&self) -> Result<Checksums> {
        let hash = |(name, _): &(String, u64)| {
            sha256_of_file(&self.folder.join(name)).map(|sha256| (name.clone(), sha256))
        };
        let sha256 = self.files.iter().map(hash).collect::<Result<_>>()?;
        Ok(Checksums { outline: recording::contents_digest(&self.files), sha256 })
    }

    /// A partial copy must not replace the whole, nor an old copy bring back what was cut.
    fn check_right_to_replace(&self, here: &Checksums) -> Result<()> {
        let url = self.bucket.url(Checksums::FILE);
        let has = |name| self.remote.contains_key(name);
        let there = has(Checksums::FILE).then(|| self.bucket.read(Checksums::FILE)).transpose()?;
        let may_replace = match there.flatten() {
            Some((json, _)) => {
                let there = Checksums::parse(&*json, url.as_ref())?;
                there.sha256 == here.sha256
                    || Cuts::read_or_default(&self.folder)?.before.contains(&there.outline)
            }
            None => !has(Manifest::FILE),
        };
        ensure!(
            may_replace,
            "{} has another copy of it, which was kept; if this one is whole and right, delete that \
             and upload again",
            self.bucket.url("")
        );
        Ok(())
    }
}
