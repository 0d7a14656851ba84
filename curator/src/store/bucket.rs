//! Stores a corpus in a bucket. There is no lock: `corpus.json` is written only over the version
//! that was read, so of two writers the slower fails. Corrections are edited in a local copy.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Mutex,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    corpus::{BACKUP_FILE, Correction, LiveFile, Manifest},
    document::Document,
    folder::{FolderKind, PARTS_FOLDER},
};
use playtrace_storage::{Bucket, Cache, ETag, Location, Object, Scratch};

use super::{
    disk::occupied_message,
    journal,
    layout::is_ours,
    live::{LiveFiles, Snapshot},
    staging::Staging,
};
use crate::tasks::{MAX_CONCURRENT_REQUESTS, par_map};

pub struct BucketStore {
    bucket: Bucket,
    cache: Cache,
    pub scratch: Scratch,
    /// The files that were there at the start, and are no older than the manifest.
    newer_than_manifest: HashSet<String>,
    /// The content and version that the bucket has of the manifest and of each file of corrections.
    known: Mutex<BTreeMap<String, (Vec<u8>, ETag)>>,
}

pub struct Listing {
    pub snapshot: Snapshot,
    stored_manifest: Option<(Vec<u8>, ETag)>,
    objects: Vec<Object>,
}

/// Reads a corpus that is to be written to.
pub fn list(bucket: &Bucket, cache: &Cache) -> Result<Listing> {
    // The manifest is read first, so that the listing has every file that it names.
    let stored_manifest = bucket.read(Manifest::FILE)?;
    let objects = bucket.list()?;
    let names = || objects.iter().map(|object| object.name.clone());
    if stored_manifest.is_none() {
        // A first commit may have been cut off, or have ended just now.
        let is_expected = |name: String| {
            let folder = name.split('/').next().unwrap_or_default();
            name == Manifest::FILE
                || [PARTS_FOLDER, journal::FOLDER].contains(&folder)
                || is_ours(&name)
        };
        let has_backup = names().any(|name| name == BACKUP_FILE);
        let found =
            if has_backup { FolderKind::CorpusWithoutManifest } else { FolderKind::OtherFiles };
        ensure!(names().all(is_expected), occupied_message(bucket.url("").as_ref(), found));
    }
    bucket.ensure_conditional_writes()?;
    let manifest = match &stored_manifest {
        Some((json, _)) => Manifest::parse(&**json, bucket.url(Manifest::FILE).as_ref())?,
        None => Manifest::default(),
    };
    let live = LiveFiles::new(Location::Remote(bucket.clone(), cache.clone()), names());
    Ok(Listing { snapshot: Snapshot { live, manifest }, stored_manifest, objects })
}

impl BucketStore {
    pub fn open(bucket: &Bucket, cache: &Cache) -> Result<(Self, Snapshot)> {
        let Listing { snapshot, stored_manifest, objects } = list(bucket, cache)?;
        let version = stored_manifest.as_ref().map(|(_, version)| version);
        let is_as_read =
            |object: &&Object| object.name == Manifest::FILE && Some(&object.version) == version;
        let committed_ms = objects.iter().find(is_as_read).map(|object| object.modified_ms);
        let newer = objects.iter().filter(|object| Some(object.modified_ms) >= committed_ms);
        let newer_than_manifest = newer.map(|object| object.name.clone()).collect();

        let scratch = cache.scratch(0)?;
        let mut known = BTreeMap::new();
        known.extend(stored_manifest.map(|stored| (Manifest::FILE.into(), stored)));
        fs_err::create_dir(scratch.join(Correction::FOLDER))?;
        let names =
            objects.into_iter().map(|object| object.name).filter(|name| is_correction(name));
        let fetch = |name: String| anyhow::Ok((bucket.read(&name)?, name));
        par_map(MAX_CONCURRENT_REQUESTS, names, fetch, |fetched| {
            if let (Some(stored), name) = fetched? {
                fs_err::write(scratch.join(&name), &stored.0)?;
                known.insert(name, stored);
            }
            Ok(())
        })?;
        let known = Mutex::new(known);
        let store = Self {
            bucket: bucket.clone(),
            cache: cache.clone(),
            scratch,
            newer_than_manifest,
            known,
        };
        Ok((store, snapshot))
    }

    /// Uploads the staged files and then the manifest's `json`. Returns whether the manifest changed.
    pub fn commit(&self, manifest: &Manifest, json: &str, staging: &Staging) -> Result<bool> {
        self.upload_corrections()?;
        let staged = manifest.files().filter(|file| file.found_in(&staging.folder).is_ok());
        let send = |file: &LiveFile| {
            staging.move_to(file, staging.location())?;
            staging.live.names().insert(file.path.clone());
            Ok(())
        };
        par_map(MAX_CONCURRENT_REQUESTS, staged.collect::<Vec<_>>(), send, |sent| sent)?;
        let Some(previous) = self.upload(Manifest::FILE, json.into())? else { return Ok(false) };
        if previous.is_empty() {
            return Ok(true);
        }
        // A forgotten tester's play must not linger on this machine.
        let previous = Manifest::parse(&*previous, Manifest::FILE.as_ref())?;
        let mut dead: HashSet<&str> = previous.files().map(|file| &*file.sha256).collect();
        manifest.files().for_each(|file| _ = dead.remove(&*file.sha256));
        self.cache.evict(|sha256| dead.contains(sha256)).map(|()| true)
    }

    /// Whether a record of the journal may be that of another writer, which can still commit.
    pub fn may_be_of_running_writer(&self, record: &str) -> bool {
        self.newer_than_manifest.contains(record)
    }

    pub fn upload_corrections(&self) -> Result<()> {
        let here = Location::Disk(self.scratch.to_path_buf());
        for (name, _) in here.within(Correction::FOLDER).list()? {
            let name = format!("{}/{name}", Correction::FOLDER);
            self.upload(&name, fs_err::read(self.scratch.join(&name))?)?;
        }
        let mut known = self.known.lock().expect("nothing panics while holding it");
        let is_erased =
            |name: &String, _: &mut _| is_correction(name) && !self.scratch.join(name).exists();
        let erased: Vec<String> = known.extract_if(.., is_erased).map(|(name, _)| name).collect();
        self.bucket.remove(erased.iter().map(String::as_str))
    }

    /// Returns the previous content, or `None` if it was the same and nothing was written.
    fn upload(&self, name: &str, content: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let mut known = self.known.lock().expect("nothing panics while holding it");
        let previous = known.get(name);
        if previous.is_some_and(|(stored, _)| *stored == content) {
            return Ok(None);
        }
        let expected = previous.map(|(_, version)| version);
        let version = self.bucket.compare_and_swap(name, content.clone(), expected)?;
        Ok(Some(known.insert(name.into(), (content, version)).unwrap_or_default().0))
    }
}

fn is_correction(name: &str) -> bool {
    name.split_once('/').is_some_and(|(folder, file)| {
        folder == Correction::FOLDER && !file.contains(['/', '\\', ':'])
    })
}
