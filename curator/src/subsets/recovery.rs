//! Finds a corpus's subsets again from their own files, for `rebuild`.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use anyhow::Result;
use playtrace_schemas::{
    checksum::sha256_of,
    corpus::{
        Clip, Clips, Entry, FrozenRecording, LiveFile, Manifest, Settings, Subset, read_table,
    },
};
use playtrace_storage::Location;
use playtrace_util::progress::Progress;

use super::CLIPS_SUFFIX;
use crate::store::{SUBSETS, layout::FileName};

/// Makes the manifest list the subsets that are among the corpus's files, and the files that only
/// they use. `names` are the paths of all the corpus's files.
pub fn recover(
    manifest: &mut Manifest,
    corpus: &Location,
    names: &[String],
    progress: &dyn Progress,
) -> Result<()> {
    let present: HashSet<&str> = names.iter().map(String::as_str).collect();
    let mut lost =
        Vec::from_iter(manifest.subsets.extract_if(.., |own| !present.contains(&*own.file.path)));
    let listed: HashSet<String> =
        manifest.subsets.iter().flat_map(Subset::files).map(|file| file.path.clone()).collect();
    let mut unlisted = BTreeMap::new();
    for path in names.iter().filter(|path| !listed.contains(*path)) {
        let Some(name) = FileName::parse(path).filter(|name| name.kind == SUBSETS) else {
            continue;
        };
        let sha256 = sha256_of(&corpus.read(path)?.unwrap_or_default());
        if sha256.starts_with(name.hash) {
            unlisted.insert(name.stem, LiveFile { path: path.clone(), sha256 });
        }
    }
    for (stem, file) in unlisted.iter().filter(|(stem, _)| !stem.ends_with(CLIPS_SUFFIX)) {
        let table = corpus.verified(file)?;
        let Some(name) = read_name(&table)? else { continue };
        if manifest.subsets.iter().all(|subset| subset.name != name) {
            let clips = unlisted.get(&*format!("{stem}{CLIPS_SUFFIX}"));
            let clips = clips.map(|file| count_clips(corpus, file)).transpose()?;
            progress.note(&format!("the subset {name} was rebuilt from its tables"));
            let entries = FrozenRecording::read_entries(&table, [].into_iter())?;
            let settings = Settings::inferred_from(&entries);
            let mut subset =
                Subset { name, settings, file: file.clone(), clips, ..Subset::default() };
            subset.count(&entries);
            manifest.subsets.push(subset);
        }
    }
    manifest.subsets.sort_by(|a, b| a.name.cmp(&b.name));
    lost.retain(|old| manifest.subsets.iter().all(|subset| subset.name != old.name));
    for Subset { name, file, .. } in lost {
        progress.warn(&format!("the subset {name} was dropped, as {} is missing", file.path));
    }

    let in_use: HashSet<&str> =
        manifest.recordings.iter().flat_map(Entry::files).map(LiveFile::name).collect();
    let mut retained = BTreeMap::new();
    for subset in &manifest.subsets {
        read_table(&corpus.verified(&subset.file)?, |recording: FrozenRecording| {
            for file in recording.files.iter().filter(|file| !in_use.contains(file.name())) {
                let places = [LiveFile::RETAINED, ""].map(|folder| file.in_folder(folder));
                let found = places.into_iter().find(|place| present.contains(&*place.path));
                retained.extend(found.map(|place| (file.path.clone(), place)));
            }
            Ok(())
        })?;
    }
    manifest.retained = retained.into_values().collect();
    Ok(())
}

/// Returns `None` if all of the subset has been erased or forgotten.
fn read_name(table: &Path) -> Result<Option<String>> {
    let mut name = None;
    read_table(table, |recording: FrozenRecording| {
        name = Some(recording.subset);
        Ok(())
    })?;
    Ok(name)
}

fn count_clips(corpus: &Location, file: &LiveFile) -> Result<Clips> {
    let mut count = 0;
    read_table(&corpus.verified(file)?, |_: Clip| {
        count += 1;
        Ok(())
    })?;
    Ok(Clips { file: file.clone(), count, digest: String::new() })
}
