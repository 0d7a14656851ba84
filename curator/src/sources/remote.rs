//! Finds recordings in a bucket by their names alone, and downloads them one at a time.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    path::Path,
    sync::Arc,
};

use anyhow::{Result, anyhow, ensure};
use playtrace_schemas::{Rate, corpus, document::Document, folder::PARTS_FOLDER, recording};
use playtrace_storage::{Access, Bucket, Cache, Checksums, Object, Scratch};
use playtrace_util::progress::{Failure, Progress};

use super::{
    CameraChoice, READER_REVISION,
    discover::{FOLDER_MARKERS, Search, WHAT_TO_GIVE},
    lerobot,
    loose_videos::LooseVideos,
    support::paths::{has_extension, is_hidden},
    video::has_video_extension,
};
use crate::{diagnostics::Warnings, ids::short_hash, timeline::Input};

/// The objects that are needed together: a recording, or a whole LeRobot data set.
pub struct Bundle {
    pub url: String,
    /// This is false for plain videos.
    pub has_log: bool,
    /// The prefix to which the objects' names are relative.
    parent: Bucket,
    objects: Vec<Object>,
    /// The addresses of those objects that give this bundle no input of their own.
    borrowed: BTreeSet<String>,
    cameras: CameraChoice,
}

pub fn search(url: &Path, cameras: &CameraChoice, progress: &dyn Progress) -> Result<Vec<Bundle>> {
    let bucket = Bucket::open(url, &Access::default())?;
    let objects = bucket.list()?;
    let (bundles, unfinished) = match bucket.parent() {
        // The address is not a prefix, so it may name one object of a bundle.
        Some((parent, name)) if objects.is_empty() => {
            ensure!(parent.head(name)?.is_some(), "it does not exist; {WHAT_TO_GIVE}");
            let url = bucket.url("");
            let (mut beside, _) = group_objects(&parent, parent.list()?);
            beside.retain_mut(|bundle| bundle.narrow_to(&url));
            beside.sort_by_key(|bundle| bundle.borrowed.contains(&url));
            (beside, BTreeSet::new())
        }
        _ => group_objects(&bucket, objects),
    };
    let warnings = Warnings::new(progress);
    for url in unfinished.iter().map(|folder| bucket.url(folder)) {
        warnings.add("upload", &url, format!("{url} is not whole yet, and waits for its upload"));
    }
    ensure!(bundles.len() + unfinished.len() > 0, "no recording was found in it; {WHAT_TO_GIVE}");
    Ok(bundles.into_iter().map(|bundle| Bundle { cameras: cameras.clone(), ..bundle }).collect())
}

/// Returns the bundles, and the folders of recordings whose upload has not finished.
fn group_objects(bucket: &Bucket, objects: Vec<Object>) -> (Vec<Bundle>, BTreeSet<String>) {
    let names: HashSet<String> = objects.iter().map(|object| object.name.clone()).collect();
    let has = |folder: &str, file: &str| names.contains(&format!("{folder}{file}"));
    let is_root = |folder: &&str| FOLDER_MARKERS.iter().any(|file| has(folder, file));
    let mut folders = BTreeMap::<_, Vec<_>>::new();
    let mut stems = BTreeMap::<_, Vec<_>>::new();
    let mut unfinished = BTreeSet::new();
    for object in objects {
        let name = object.name.clone();
        // Each ancestor ends in a slash, and the outermost is empty.
        let ancestors =
            || [""].into_iter().chain(name.match_indices('/').map(|(at, _)| &name[..=at]));
        let is_curated = |folder: &str| {
            has(folder, corpus::Manifest::FILE) || folder.ends_with(&format!("{}/", PARTS_FOLDER))
        };
        if let Some(root) = ancestors().find(is_root) {
            folders.entry(root.to_owned()).or_default().push(object);
        } else if let Some(root) =
            ancestors().find(|root| recording::is_data_file(&name[root.len()..]))
        {
            unfinished.insert(root.into());
        } else if !is_hidden(name.as_ref()) && !ancestors().any(is_curated) {
            let stem = name.rsplit_once('.').filter(|(_, extension)| !extension.contains('/'));
            stems.entry(stem.map_or(&*name, |(stem, _)| stem).to_owned()).or_default().push(object);
        }
    }

    let whole = |(root, objects): (String, _)| Bundle::new(bucket, &root, &root, objects);
    let mut bundles: Vec<Bundle> = folders.into_iter().map(whole).collect();
    let with = |objects: &[Object], extension| {
        objects.iter().find(|object| has_extension(object.name.as_ref(), extension)).cloned()
    };
    let log_of = |objects: &[Object]| with(objects, "mcap").or(with(objects, "jsonl"));
    let is_video = |object: &&Object| has_video_extension(object.name.as_ref());
    let mut taken = HashSet::new();
    let mut loose_videos = LooseVideos::default();
    let mut logged = BTreeMap::new();
    for (stem, objects) in &stems {
        let Some(log) = log_of(objects) else { continue };
        let mut objects = objects.clone();
        if has_extension(log.name.as_ref(), "mcap") {
            // An MCAP log may name further videos, or one whose name differs from its own.
            let start = if with(&objects, "mkv").is_some() { stem } else { folder_of(stem) };
            let near =
                stems.range(start.to_owned()..).take_while(|(name, _)| name.starts_with(start));
            for (_, others) in near.filter(|(_, others)| log_of(others).is_none()) {
                let Some(video) = with(others, "mkv").or(with(others, "mp4")) else { continue };
                loose_videos.add(&video.name, &log.name);
                objects.push(video);
            }
        }
        taken.extend(objects.iter().map(|object| object.name.clone()));
        logged.insert(log.name.clone(), (log, objects));
    }
    for (name, (_, objects)) in &logged {
        let borrowed = loose_videos.borrowed_by(name);
        let other_logs = borrowed.iter().filter_map(|own| logged.get(*own)).map(|(log, _)| log);
        let objects = objects.iter().chain(other_logs).cloned().collect();
        let borrowed = borrowed.iter().map(|own| bucket.url(own)).collect();
        bundles.push(Bundle { borrowed, ..Bundle::new(bucket, name, folder_of(name), objects) });
    }
    for (stem, objects) in stems.iter().filter(|(stem, _)| !is_in_hidden_folder(stem)) {
        for video in objects.iter().filter(is_video).filter(|own| !taken.contains(&own.name)) {
            // The text beside a video says whether that is a clip which playtrace wrote.
            let objects = [video.clone()].into_iter().chain(with(objects, "txt")).collect();
            let bundle = Bundle::new(bucket, &video.name, folder_of(stem), objects);
            bundles.push(Bundle { has_log: false, ..bundle });
        }
    }
    (bundles, unfinished)
}

fn is_in_hidden_folder(name: &str) -> bool {
    folder_of(name).split('/').any(|folder| folder.starts_with('.'))
}

/// Returns the part of an object's name up to its last slash, and that slash.
fn folder_of(name: &str) -> &str {
    &name[..name.rfind('/').map_or(0, |slash| slash + 1)]
}

impl Bundle {
    /// Downloads keep the name of their `folder`, from which a VPT log takes its recorder's version.
    fn new(bucket: &Bucket, name: &str, folder: &str, mut objects: Vec<Object>) -> Self {
        let inner = bucket.within(folder);
        let (parent, own) = inner.parent().unwrap_or((inner.clone(), ""));
        for object in &mut objects {
            let name = format!("{own}/{}", &object.name[folder.len()..]);
            object.name = name.trim_start_matches('/').into();
        }
        let cameras = CameraChoice::default();
        Self {
            url: bucket.url(name),
            has_log: true,
            parent,
            objects,
            borrowed: BTreeSet::new(),
            cameras,
        }
    }

    /// Returns whether the bundle may be what the `url` of one object names. The user has then not
    /// asked for any other video that lies near an MCAP log.
    fn narrow_to(&mut self, url: &str) -> bool {
        let is_log = |url: &str| has_extension(url.as_ref(), "mcap");
        let stem = |url: &str| Path::new(url).with_extension("");
        let urls = Vec::from_iter(self.objects.iter().map(|object| self.parent.url(&object.name)));
        let is_named = match is_log(url) && is_log(&self.url) {
            true => self.url == url,
            false => urls.iter().any(|own| own == url),
        };
        if is_log(&self.url) {
            let own_stem = stem(&self.url);
            self.borrowed
                .extend(urls.into_iter().filter(|own| own != url && stem(own) != own_stem));
        }
        is_named
    }

    /// Returns a hash that changes when any object does, or the way in which the objects are read.
    pub fn stamp(&self) -> String {
        let mut stamp = self.url.clone();
        for object in &self.objects {
            stamp += &format!("\n{} {} {}", object.name, object.bytes, object.version.tag());
        }
        stamp.extend(self.borrowed.iter().map(String::as_str));
        let has = |file: &str| self.objects.iter().any(|object| object.name.ends_with(file));
        if !has(recording::Manifest::FILE) {
            stamp += READER_REVISION;
        }
        if has(lerobot::INFO) {
            stamp += &self.cameras.names().join(" ");
        }
        short_hash(&stamp)
    }

    /// Returns the step rate that the recording has unless another is asked for. This downloads
    /// only a manifest, as the formats that have none all have the default rate.
    pub fn own_rate(&self) -> Option<Rate> {
        let manifest = |file: &str| {
            let object = self.objects.iter().find(|object| object.name.ends_with(file))?;
            let (bytes, _) = self.parent.read(&object.name).ok()??;
            serde_json::from_slice::<serde_json::Value>(&bytes).ok()
        };
        let stepped = manifest(recording::Manifest::FILE).filter(|own| own["stepped"] == true);
        match stepped.or_else(|| manifest(lerobot::INFO)) {
            Some(own) => Rate::try_from(own["fps"].as_f64()?.round() as i64).ok(),
            None => Some(corpus::DEFAULT_RATE),
        }
    }

    /// Waits for room in the cache, downloads the objects and checks them.
    pub fn download(&self, cache: &Cache) -> Result<Download<'_>> {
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
        Ok(Download { bundle: self, scratch })
    }
}

/// A bundle's objects as files in a scratch folder, which is deleted on drop.
pub struct Download<'a> {
    bundle: &'a Bundle,
    scratch: Scratch,
}

impl Download<'_> {
    /// Returns the inputs among the files, and the failures under their addresses in the bucket.
    pub fn search(&self, progress: &dyn Progress) -> (Vec<Arc<dyn Input>>, Vec<Failure>) {
        let mut search = Search::new(&self.bundle.cameras);
        let is_own = |path: &Path| !self.bundle.borrowed.contains(&self.url(path));
        let mut inputs = search.walk(&self.scratch);
        inputs.retain(|input| is_own(input.path()));
        search.remarks.retain(|(path, _)| is_own(path));
        let mut failed = Vec::new();
        for (path, mut remarks) in search.remarks {
            remarks.warnings.iter_mut().for_each(|text| *text = self.with_urls(text));
            remarks.failures.iter_mut().for_each(|cause| *cause = self.error(cause));
            failed.extend(remarks.report(self.url(&path).as_ref(), progress));
        }
        (inputs, failed)
    }

    /// Returns the address in the bucket of a downloaded file or folder.
    pub fn url(&self, path: &Path) -> String {
        let relative = path.strip_prefix(&*self.scratch).unwrap_or(path);
        self.bundle.parent.url(&relative.to_string_lossy())
    }

    pub fn error(&self, cause: &anyhow::Error) -> anyhow::Error {
        anyhow!(self.with_urls(&format!("{cause:#}")))
    }

    /// The readers of each format name a damaged file by the path that they opened, which the user
    /// has never seen.
    fn with_urls(&self, message: &str) -> String {
        message.replace(&*self.scratch.to_string_lossy(), &self.bundle.parent.url(""))
    }
}
