//! `playtrace list CORPUS screens`.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use playtrace_cli::output::Format;
use playtrace_curator::lists;
use playtrace_schemas::{
    corpus::{Episode, Manifest, ScreenSummary, Selection, read_table},
    document::write_atomically,
    folder::expect_on_disk,
};
use playtrace_storage::{Corpus, Location, Selected};
use playtrace_studio::frame_png;

use crate::describe::{self, screens::ListedScreen};

pub fn run(
    corpus: &Corpus,
    selection: &Selection,
    pictures: Option<&Path>,
    format: Format,
) -> Result<()> {
    pictures.map(expect_on_disk).transpose()?;
    let location = &corpus.location;
    let name = location.name();
    corpus.read(selection, |selected| {
        let is_whole = corpus.subset.is_none() && selection.is_everything();
        let narrowed = (!is_whole).then(|| lists::manifest_for_screens(location, &selected));
        let narrowed = narrowed.transpose()?;
        let Selected { manifest, corrections } = selected;
        let mut screens = Vec::new();
        for summary in narrowed.as_ref().unwrap_or(&manifest).screens() {
            let picture = pictures.map(|folder| write_picture(&summary, location, folder));
            let pending_answer = summary.pending_answer(&corrections);
            screens.push(ListedScreen { summary, pending_answer, picture: picture.transpose()? });
        }
        let text = describe::screens::list(&screens, &name);
        format.print(&BTreeMap::from([("screens", &screens)]), |_| text.clone())?;
        describe::screens::note_missing(&games_without(&screens, &manifest), &name);
        Ok(())
    })
}

fn games_without<'a>(screens: &[ListedScreen], manifest: &'a Manifest) -> Vec<&'a str> {
    let mut seen: HashSet<_> = screens.iter().map(|one| one.summary.game.to_lowercase()).collect();
    let games = manifest.recordings.iter().map(|entry| &*entry.game);
    games.filter(|game| seen.insert(game.to_lowercase())).collect()
}

fn write_picture(summary: &ScreenSummary, corpus: &Location, folder: &Path) -> Result<PathBuf> {
    let id = &summary.screen.id;
    let png = example_png(summary, corpus)
        .with_context(|| format!("cannot read the picture of the screen {id}"))?;
    // An id comes from the manifest, and must not lead out of the folder.
    let path = folder.join(id.replace(|c: char| !c.is_alphanumeric(), "-") + ".png");
    fs_err::create_dir_all(folder)?;
    write_atomically(&path, |partial| Ok(fs_err::write(partial, png)?))?;
    Ok(path)
}

fn example_png(
    ScreenSummary { screen, entry, .. }: &ScreenSummary,
    corpus: &Location,
) -> Result<Vec<u8>> {
    let mut first_frame = None;
    read_table(&corpus.verified(&entry.episodes)?, |episode: Episode| {
        if episode.episode_id == screen.example.episode_id {
            first_frame = episode.video_start;
        }
        Ok(())
    })?;
    let (video, first_frame) = (entry.video.as_ref().zip(first_frame))
        .context("its example's episode has no video; curate its recording again")?;
    let frame = i64::from(first_frame) + i64::from(screen.example.step);
    let name = video.path_in(&corpus.name())?;
    let bytes = match corpus {
        Location::Remote(bucket, _) => bucket.head(&video.path)?.map(|(object, _)| object.bytes),
        Location::Disk(_) => None,
    };
    match corpus.streamed(video, bytes)? {
        Some(remote) => frame_png(remote.reader(), &name, frame, entry.rate)
            .map_err(|cause| remote.take_error().unwrap_or(cause)),
        None => {
            let file = fs_err::File::open(video.found_in(&corpus.name())?)?;
            frame_png(file, &name, frame, entry.rate)
        }
    }
}
