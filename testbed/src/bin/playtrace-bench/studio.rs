//! Writes the recordings and corpora that the studio's browser tests and its benchmark open.

use std::path::Path;

use anyhow::{Context, Result};
use playtrace_media::{VideoReader, VideoWriter};
use playtrace_schemas::{
    checksum::sha256_of_file,
    corpus::{
        Entry, Episode, LiveFile, Manifest, Split, Stats, Step, StepLedger, Table, TableWriter,
    },
    document::Document,
    folder,
};
use playtrace_testbed::{Corpus, FakeGame, Phase::*, write_numbered};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rayon::prelude::*;

const GAMES: u64 = 5;
const TESTERS: u64 = 40;

/// Writes `numbered`, with sound; `typed`, in which a password is typed; and `notices`, which has a game that
/// shows one notice four times.
pub fn write_recordings(out: &Path) -> Result<()> {
    folder::expect_free(out)?;
    write_numbered(&out.join("numbered"))?;
    playtrace_testbed::add_numbered_audio(&out.join("numbered"), 400)?;
    FakeGame::new("typed", 4, &[(Turn, 100), (Stand, 60), (Turn, 100)])
        .typing(110, "KeyH KeyU KeyN KeyY KeyL KeyR Digit2 Enter")
        .write(&out.join("typed"))?;
    let script = [(Turn, 80), (Notice, 30), (Turn, 60), (Stand, 30), (Notice, 20), (Turn, 40)];
    let mut games =
        [("a", 1), ("b", 2), ("late", 3)].map(|(id, seed)| FakeGame::new(id, seed, &script));
    games[2].lag_ms = [300; 2];
    games[2].script = vec![(Turn, 300)];
    games[2].manifest.game = "another".into();
    let copy = FakeGame::new("copy", 2, &script[..1]);
    let mut all = games.iter().chain([&copy]);
    all.try_for_each(|game| game.write(&out.join("notices").join(&game.manifest.id)))
}

/// Writes `team`, in which two testers see one loading screen three times and make three marks, and
/// `later`, which has a mark in each of its first 30 steps.
pub fn write_playtest(out: &Path) -> Result<()> {
    folder::expect_free(out)?;
    let two_loads = [(Turn, 80), (Load, 30), (Turn, 60), (Load, 30), (Turn, 40)];
    let with_pause = [(Turn, 60), (Stand, 40), (Turn, 40), (Load, 30), (Turn, 30)];
    let recordings = [
        ("team/ana", "ana", "1.0", &two_loads[..], vec![10, 20]),
        ("team/ben", "ben", "1.1", &with_pause, vec![30]),
        ("later", "cy", "1.2", &[(Turn, 40)], Vec::from_iter(0..30)),
    ];
    for (seed, (path, tester, build, script, marks)) in (1..).zip(recordings) {
        let mut game = FakeGame { marks, ..FakeGame::new(tester, seed, script) };
        game.manifest.tester = Some(tester.into());
        game.manifest.game_build = Some(build.into());
        game.write(&out.join(path))?;
    }
    Ok(())
}

/// Repeats the first recording of `seed`, with its motion varied. Half of the hours are in episodes
/// of an hour, and half in ones of five minutes. All name one video, and have no evidence.
pub fn write_hours(seed: &Path, hours: u64, out: &Path) -> Result<()> {
    folder::expect_free(out)?;
    let corpus = Corpus::read(seed)?;
    let first = corpus.manifest.recordings.first().context("the corpus is empty")?;
    let hour = 3600 * first.rate.per_second() as u64;
    for folder in ["episodes", "steps", "video"] {
        fs_err::create_dir_all(out.join(folder))?;
    }
    let video = first.video.as_ref().context("the corpus has no video")?.path_in(seed)?;
    let template = Entry { video: Some(repeat_video(&video, first, hour, out)?), ..first.clone() };
    let steps = &corpus.steps[..template.stats.steps as usize];
    let lengths =
        [vec![hour; hours as usize / 2], vec![hour / 12; 12 * hours.div_ceil(2) as usize]];
    let mut recordings = (lengths.concat().into_par_iter().enumerate())
        .map(|(number, length)| write_tables(&template, steps, number as u64, length, out))
        .collect::<Result<Vec<_>>>()?;
    recordings.sort_by(|a, b| a.id.cmp(&b.id));
    let stats = Stats::sum(recordings.iter().map(|entry| &entry.stats));
    Manifest { stats, recordings, ..Manifest::default() }.write(out)
}

fn repeat_video(from: &Path, template: &Entry, frames: u64, out: &Path) -> Result<LiveFile> {
    const PATH: &str = "video/hour.mp4";
    let mut writer = VideoWriter::for_corpus(&out.join(PATH), template.size, template.rate)?;
    for first in (0..frames).step_by(template.stats.steps as usize) {
        let mut reader = VideoReader::open(from)?;
        for frame in first..frames.min(first + template.stats.steps) {
            reader.advance()?.context("the video is short")?;
            writer.write(&reader.picture(template.size)?, frame as i64, false)?;
        }
    }
    writer.finish()?;
    live_file(out, PATH.into())
}

fn write_tables(
    template: &Entry,
    steps: &[Step],
    number: u64,
    length: u64,
    out: &Path,
) -> Result<Entry> {
    let id = format!("generated-{number:06}");
    let entry = Entry {
        game: format!("game {}", number % GAMES),
        tester: format!("tester {}", number % TESTERS),
        split: Split::from_id(&id),
        id,
        evidence: None,
        events: None,
        ..template.clone()
    };
    let mut stats = Stats::default();
    let mut ledger = StepLedger::default();
    let mut random = StdRng::seed_from_u64(number);
    let rows = steps.iter().cycle().zip(0..length as u32).map(|(row, step)| {
        let [mouse_dx, mouse_dy] = [row.mouse_dx, row.mouse_dy]
            .map(|counts| (counts * random.random_range(0.5..2.0)).round());
        let t_ns = entry.rate.start_ns(step.into());
        let episode_id = entry.episode_id(0);
        let frame_t_ns = Some(t_ns - random.random_range(0..33) * 1_000_000);
        let step = Step { episode_id, step, t_ns, frame_t_ns, mouse_dx, mouse_dy, ..row.clone() };
        stats.count(&step);
        ledger.count(&step);
        step
    });
    let steps = write_table(out, format!("steps/{}.parquet", entry.id), rows)?;
    let Entry { id, source, game, tester, task, split, rate, size, video, .. } = entry.clone();
    let episode = Episode {
        build: None,
        date: None,
        episode_id: entry.episode_id(0),
        recording_id: id,
        source,
        game,
        tester,
        task,
        split,
        rate,
        width: size.width,
        height: size.height,
        steps: length as u32,
        video: video.map(|file| file.path),
        video_start: Some(0),
        audio: None,
        consent_version: None,
    };
    let episodes = write_table(out, format!("episodes/{}.parquet", entry.id), [episode])?;
    Ok(Entry { steps, episodes, stats, ledger: ledger.rows(rate).collect(), ..entry })
}

pub fn write_table<T: Table>(
    out: &Path,
    path: String,
    rows: impl IntoIterator<Item = T>,
) -> Result<LiveFile> {
    let mut writer = TableWriter::create(&out.join(&path))?;
    rows.into_iter().try_for_each(|row| writer.push(row))?;
    writer.finish()?;
    live_file(out, path)
}

fn live_file(corpus: &Path, path: String) -> Result<LiveFile> {
    Ok(LiveFile { sha256: sha256_of_file(&corpus.join(&path))?, path })
}
