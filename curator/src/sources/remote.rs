//! Finding recordings in a bucket by their names alone, and fetching them one at a time.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
    sync::Arc,
};

use anyhow::{Result, ensure};
use playtrace_schemas::{corpus, document::Document, recording};
use playtrace_storage::{Access, Bucket, Cache, Checksums, Object, Scratch};
use playtrace_util::progress::Progress;

use super::{
    CameraChoice, READER_REVISION,
    discover::{Search, WHAT_TO_GIVE},
    lerobot, owl,
    paths::{has_extension, is_hidden},
    vpt,
};
use crate::{Failure, survey::short_hash, timeline::Input};

/// The objects that are needed together: a recording, or a whole LeRobot data set.
pub struct Bundle {
    pub url: String,
    /// What the names of its objects begin at.
    parent: Bucket,
    objects: Vec<Object>,
    cameras: CameraChoice,
}

pub struct Fetched {
    pub inputs: Vec<Arc<dyn Input>>,
    pub failed: Vec<Failure>,
    scratch: Scratch,
    url: String,
}

pub fn search(url: &Path, progress: &dyn Progress) -> Result<Vec<Bundle>> {
    let bucket = Bucket::open(url, &Access::default())?;
    let (objects, mut unfinished) = (bucket.list()?, BTreeSet::new());
    let bundles = match bucket.parent() {
        Some((parent, name)) if objects.is_empty() => {
            ensure!(parent.head(name)?.is_some(), "it does not exist; {WHAT_TO_GIVE}");
            let url = bucket.url("");
            let has_it = |bundle: &Bundle| {
                bundle.objects.iter().any(|object| bundle.parent.url(&object.name) == url)
            };
            let mut beside = bundled(&parent, parent.list()?, &mut BTreeSet::new());
            beside.retain(has_it);
            beside
        }
        _ => bundled(&bucket, objects, &mut unfinished),
    };
    for folder in &unfinished {
        progress
            .warn(&format!("{} is not whole yet, and waits for its upload", bucket.url(folder)));
    }
    ensure!(bundles.len() + unfinished.len() > 0, "no recording was found in it; {WHAT_TO_GIVE}");
    Ok(bundles)
}

fn bundled(
    bucket: &Bucket,
    objects: Vec<Object>,
    unfinished: &mut BTreeSet<String>,
) -> Vec<Bundle> {
    let names: HashSet<String> = objects.iter().map(|object| object.name.clone()).collect();
    let has = |folder: &str, file: &str| names.contains(&format!("{folder}{file}"));
    let is_root = |folder: &&str| {
        [recording::Manifest::FILE, owl::LOG, lerobot::INFO].iter().any(|file| has(folder, file))
    };
    let (mut folders, mut stems) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for object in objects {
        let name = object.name.clone();
        // Each ends in a slash, and the outermost is empty.
        let ancestors =
            || [""].into_iter().chain(name.match_indices('/').map(|(at, _)| &name[..=at]));
        let is_curated = |folder: &str| {
            has(folder, corpus::Manifest::FILE)
                || folder.ends_with(&format!("{}/", corpus::PARTS_FOLDER))
        };
        if let Some(root) = ancestors().find(is_root) {
            folders.entry(root.to_owned()).or_default().push(object);
        } else if let Some(root) = ancestors().find(|root| recording::is_part(&name[root.len()..]))
        {
            unfinished.insert(root.into());
        } else if !is_hidden(name.as_ref()) && !ancestors().any(is_curated) {
            let stem = name.rsplit_once('.').filter(|(_, extension)| !extension.contains('/'));
            stems.entry(stem.map_or(&*name, |(stem, _)| stem).to_owned()).or_default().push(object);
        }
    }

    let whole = |(root, objects): (String, _)| Bundle::of(bucket, &root, &root, objects);
    let mut bundles: Vec<Bundle> = folders.into_iter().map(whole).collect();
    let with = |objects: &[Object], extension| {
        objects.iter().find(|object| has_extension(object.name.as_ref(), extension)).cloned()
    };
    let log_of = |objects: &[Object]| {
        let logless = || with(objects, "mp4").filter(|it| vpt::is_likely_part(it.name.as_ref()));
        with(objects, "mcap").or(with(objects, "jsonl")).or_else(logless)
    };
    for (stem, objects) in &stems {
        let (Some(log), mut objects) = (log_of(objects), objects.clone()) else { continue };
        let folder = &stem[..stem.rfind('/').map_or(0, |slash| slash + 1)];
        if has_extension(log.name.as_ref(), "mcap") {
            // It may name further videos, or one that is not called as it is.
            let start = if with(&objects, "mkv").is_some() { stem } else { folder };
            let near = stems.range(start.to_owned()..).take_while(|(it, _)| it.starts_with(start));
            let unclaimed =
                near.map(|(_, others)| others).filter(|others| log_of(others).is_none());
            objects
                .extend(unclaimed.filter_map(|others| with(others, "mkv").or(with(others, "mp4"))));
        }
        bundles.push(Bundle::of(bucket, &log.name, folder, objects));
    }
    bundles
}

impl Bundle {
    /// Its copies keep the name of their `folder`, from which a VPT log takes its recorder's version.
    fn of(bucket: &Bucket, name: &str, folder: &str, mut objects: Vec<Object>) -> Self {
        let inner = bucket.within(folder);
        let (parent, own) = inner.parent().unwrap_or((inner.clone(), ""));
        for object in &mut objects {
            let name = format!("{own}/{}", &object.name[folder.len()..]);
            object.name = name.trim_start_matches('/').into();
        }
        Self { url: bucket.url(name), parent, objects, cameras: CameraChoice::default() }
    }

    pub fn with_cameras(self, cameras: &CameraChoice) -> Self {
        Self { cameras: cameras.clone(), ..self }
    }

    /// It changes when any of its objects does, or the way in which they are read.
    pub fn stamp(&self) -> String {
        let each = self
            .objects
            .iter()
            .map(|it| format!("\n{} {} {}", it.name, it.bytes, it.version.tag()));
        let has = |file: &str| self.objects.iter().any(|object| object.name.ends_with(file));
        let mut stamp = each.fold(self.url.clone(), |all, one| all + &one);
        if !has(recording::Manifest::FILE) {
            stamp += READER_REVISION;
        }
        if has(lerobot::INFO) {
            stamp += &self.cameras.names().join(" ");
        }
        short_hash(&stamp)
    }

    /// Waits for room in the cache.
    pub fn fetch(&self, cache: &Cache, progress: &dyn Progress) -> Result<Fetched> {
        let scratch = cache.scratch(self.objects.iter().map(|object| object.bytes).sum())?;
        let mut sums = BTreeMap::new();
        for object in &self.objects {
            sums.insert(&*object.name, self.parent.download_into(object, &scratch)?);
        }
        for folder in sums.keys().filter_map(|name| name.strip_suffix(recording::Manifest::FILE)) {
            recording::create_folders(&scratch.join(folder))?;
            if !sums.contains_key(&*format!("{folder}{}", Checksums::FILE)) {
                continue;
            }
            for (name, sent) in Checksums::read(&scratch.join(folder))?.sha256 {
                ensure!(
                    sums.get(&*format!("{folder}{name}")) == Some(&sent),
                    "its {name} is not what was uploaded; delete that from the bucket, and upload again"
                );
            }
        }
        let mut fetched =
            Fetched { inputs: Vec::new(), failed: Vec::new(), scratch, url: self.parent.url("") };
        let reword = |text: &str| fetched.reworded(text);
        let mut search = Search::new(&self.cameras, progress, &reword);
        let inputs = search.within(&fetched.scratch);
        (fetched.inputs, fetched.failed) = (inputs, search.failures);
        Ok(fetched)
    }
}

impl Fetched {
    /// With the bucket's names in place of those of the copies.
    pub fn reworded(&self, text: &str) -> String {
        text.replace(&*self.scratch.to_string_lossy(), &self.url)
    }
}
