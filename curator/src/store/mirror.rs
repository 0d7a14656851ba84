//! A corpus in a bucket. There is no lock: `corpus.json` is written only over the version that was
//! read, so of two writers the slower fails. Its corrections are worked on in a local copy.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{
    corpus::{BACKUP_FILE, Correction, LiveFile, Manifest, PARTS_FOLDER},
    document::Document,
    folder::FolderKind,
};
use playtrace_storage::{Bucket, Cache, Location, Object, Scratch, Version};

use super::{Live, Staging, Stray, disk::no_room, journal};
use crate::threads::{REQUESTS_AT_ONCE, side_by_side};

pub struct Mirror {
    bucket: Bucket,
    cache: Cache,
    scratch: Scratch,
    /// The files that were there at the start, and are no older than the manifest.
    newer_than_manifest: HashSet<String>,
    /// What the bucket has of the manifest and the corrections.
    known: Mutex<BTreeMap<String, (Vec<u8>, Version)>>,
}

pub struct Found {
    pub live: Live,
    pub manifest: Manifest,
    stored: Option<(Vec<u8>, Version)>,
    objects: Vec<Object>,
}

/// Reads a corpus that is to be written to.
pub fn read(bucket: &Bucket, cache: &Cache) -> Result<Found> {
    // In this order, the list has every file that the manifest names.
    let (stored, objects) = (bucket.read(Manifest::FILE)?, bucket.list()?);
    let names = objects.iter().map(|object| &object.name);
    if stored.is_none() {
        // A first commit may have been cut off, or have ended just now.
        let ours = Stray::among(names.clone(), &Manifest::default());
        let has_backup = names.clone().any(|name| name == BACKUP_FILE);
        let found =
            if has_backup { FolderKind::CorpusWithoutManifest } else { FolderKind::OtherFiles };
        let is_other = |name: &&String| {
            *name != Manifest::FILE
                && ![Some(PARTS_FOLDER), Some(journal::FOLDER)].contains(&name.split('/').next())
        };
        ensure!(
            names.clone().filter(is_other).count() == ours.iter().filter(|it| it.is_ours).count(),
            no_room(bucket.url("").as_ref(), found)
        );
    }
    bucket.ensure_conditional_writes()?;
    let url = bucket.url(Manifest::FILE);
    let manifest = stored.as_ref().map(|(json, _)| Manifest::parse(&**json, url.as_ref()));
    let live = Live::listed(Location::Remote(bucket.clone(), cache.clone()), names.cloned());
    Ok(Found { live, manifest: manifest.transpose()?.unwrap_or_default(), stored, objects })
}

impl Mirror {
    pub fn open(bucket: &Bucket, cache: &Cache) -> Result<(Self, Live, Manifest)> {
        let Found { live, manifest, stored, objects } = read(bucket, cache)?;
        let is_as_read = |object: &&Object| {
            object.name == Manifest::FILE
                && stored.as_ref().is_some_and(|it| it.1 == object.version)
        };
        let committed_ms = objects.iter().find(is_as_read).map(|object| object.modified_ms);
        let newer = objects.iter().filter(|object| Some(object.modified_ms) >= committed_ms);
        let newer_than_manifest = newer.map(|object| object.name.clone()).collect();

        let (scratch, mut known) = (cache.scratch(0)?, BTreeMap::new());
        known.extend(stored.map(|stored| (Manifest::FILE.into(), stored)));
        fs_err::create_dir(scratch.join(Correction::FOLDER))?;
        let names =
            objects.into_iter().map(|object| object.name).filter(|name| is_correction(name));
        let fetch = |name: String| anyhow::Ok((bucket.read(&name)?, name));
        side_by_side(REQUESTS_AT_ONCE, names, fetch, |fetched| {
            if let (Some(stored), name) = fetched? {
                fs_err::write(scratch.join(&name), &stored.0)?;
                known.insert(name, stored);
            }
            Ok(())
        })?;
        let (bucket, cache, known) = (bucket.clone(), cache.clone(), Mutex::new(known));
        let mirror = Self { bucket, cache, scratch, newer_than_manifest, known };
        fs_err::create_dir(mirror.staging())?;
        Ok((mirror, live, manifest))
    }

    pub fn folder(&self) -> &Path {
        &self.scratch
    }

    pub fn staging(&self) -> PathBuf {
        self.scratch.join("staging")
    }

    /// `json` is the manifest's text. Returns whether that differs from what was there.
    pub fn commit(&self, manifest: &Manifest, json: &str, staging: &Staging) -> Result<bool> {
        self.store_corrections()?;
        let staged = manifest.files().filter(|file| file.found_in(&staging.folder).is_ok());
        let send = |file: &LiveFile| {
            staging.hand_over(file, staging.place()).map(|()| staging.live.add(&file.path))
        };
        side_by_side(REQUESTS_AT_ONCE, staged.collect::<Vec<_>>(), send, |sent| sent)?;
        let was = self.store(Manifest::FILE, json.into())?;
        let is_changed = was.is_some();
        let Some(was) = was.filter(|json| !json.is_empty()) else { return Ok(is_changed) };
        // A forgotten tester's play must not linger on this machine.
        let was = Manifest::parse(&*was, Manifest::FILE.as_ref())?;
        let mut dead: HashSet<&str> = was.files().map(|file| &*file.sha256).collect();
        manifest.files().for_each(|file| _ = dead.remove(&*file.sha256));
        self.cache.evict(|sha256| dead.contains(sha256)).map(|()| is_changed)
    }

    /// Whether a record of the journal may be that of another writer, which can still commit.
    pub fn may_be_of_running_writer(&self, record: &str) -> bool {
        self.newer_than_manifest.contains(record)
    }

    pub fn store_corrections(&self) -> Result<()> {
        let here = Location::Disk(self.scratch.to_path_buf());
        for (name, _) in here.within(Correction::FOLDER).list()? {
            let name = format!("{}/{name}", Correction::FOLDER);
            self.store(&name, fs_err::read(self.scratch.join(&name))?)?;
        }
        let mut known = self.known.lock().expect("nothing panics while holding it");
        let is_erased =
            |name: &String, _: &mut _| is_correction(name) && !self.scratch.join(name).exists();
        let erased: Vec<String> = known.extract_if(.., is_erased).map(|(name, _)| name).collect();
        self.bucket.remove(erased.iter().map(String::as_str))
    }

    /// Returns what was there, unless that is the same.
    fn store(&self, name: &str, content: Vec<u8>) -> Result<Option<Vec<u8>>> {
        let mut known = self.known.lock().expect("nothing panics while holding it");
        let was = known.get(name);
        if was.is_some_and(|was| was.0 == content) {
            return Ok(None);
        }
        let version = self.bucket.compare_and_swap(name, content.clone(), was.map(|was| &was.1))?;
        Ok(Some(known.insert(name.into(), (content, version)).unwrap_or_default().0))
    }
}

fn is_correction(name: &str) -> bool {
    name.split_once('/').is_some_and(|(folder, file)| {
        folder == Correction::FOLDER && !file.contains(['/', '\\', ':'])
    })
}
