//! What the studio's browser tests and its benchmark open.

use std::{path::Path, thread};

use anyhow::{Context, Result};
use playtrace_media::{VideoReader, VideoWriter};
use playtrace_schemas::{
    corpus::{
        Entry, Episode, LiveFile, Manifest, Split, Stats, Step, StepLedger, Table, TableWriter,
        sha256_of_file,
    },
    document::Document,
    folder,
};
use playtrace_testbed::{Act::*, Corpus, Panorama, write_numbered};
use rand::{RngExt, SeedableRng, rngs::StdRng};

const GAMES: u64 = 5;
const TESTERS: u64 = 40;

/// `numbered`; in `notices`, a game whose notices the curator takes for gameplay; and `typed`, in
/// which a password is typed.
pub fn write_recordings(out: &Path) -> Result<()> {
    folder::expect_free(out)?;
    write_numbered(&out.join("numbered"))?;
    Panorama::new("typed", 4, &[(Turn, 100), (Stand, 60), (Turn, 100)])
        .typing(110, "KeyH KeyU KeyN KeyY KeyL KeyR Digit2 Enter")
        .write(&out.join("typed"))?;
    let script = [(Turn, 80), (Notice, 30), (Turn, 60), (Stand, 30), (Notice, 20), (Turn, 40)];
    let mut plays =
        [("a", 1), ("b", 2), ("late", 3)].map(|(id, seed)| Panorama::new(id, seed, &script));
    (plays[2].lag_ms, plays[2].script) = ([300; 2], vec![(Turn, 300)]);
    plays[2].manifest.game = "another".into();
    let copy = Panorama::new("copy", 2, &script[..1]);
    let mut all = plays.iter().chain([&copy]);
    all.try_for_each(|play| play.write(&out.join("notices").join(&play.manifest.id)))
}

/// Repeats the first recording of `seed`, with its motion varied. Half of the hours are in episodes
/// of an hour, and half in ones of five minutes. All name one video, and have no evidence.
pub fn write_hours(seed: &Path, hours: u64, out: &Path) -> Result<()> {
    folder::expect_free(out)?;
    let seed = (Corpus::read(seed)?, seed);
    let model = seed.0.manifest.recordings.first().context("the corpus is empty")?;
    let hour = 3600 * model.rate.per_second() as u64;
    ["episodes", "steps", "video"]
        .iter()
        .try_for_each(|it| fs_err::create_dir_all(out.join(it)))?;
    let video = model.video.as_ref().context("it has no video")?.path_in(seed.1)?;
    let model = Entry { video: Some(repeat_video(&video, model, hour, out)?), ..model.clone() };

    let lengths =
        [vec![hour; hours as usize / 2], vec![hour / 12; 12 * hours.div_ceil(2) as usize]];
    let all: Vec<(u64, u64)> = (0..).zip(lengths.concat()).collect();
    let (threads, steps) =
        (thread::available_parallelism()?.get(), &seed.0.steps[..model.stats.steps as usize]);
    let write = |share: usize| -> Result<Vec<Entry>> {
        let own = all.iter().skip(share).step_by(threads);
        own.map(|&(number, length)| write_tables(&model, steps, number, length, out)).collect()
    };
    let parts = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|share| scope.spawn(move || write(share))).collect();
        workers
            .into_iter()
            .map(|it| it.join().expect("it does not panic"))
            .collect::<Result<Vec<_>>>()
    })?;
    let mut recordings = parts.concat();
    recordings.sort_by(|a, b| a.id.cmp(&b.id));
    let stats = Stats::sum(recordings.iter().map(|entry| &entry.stats));
    Manifest { stats, recordings, ..Manifest::default() }.write(out)
}

fn repeat_video(from: &Path, model: &Entry, frames: u64, out: &Path) -> Result<LiveFile> {
    const PATH: &str = "video/hour.mp4";
    let mut writer = VideoWriter::for_corpus(&out.join(PATH), model.size, model.rate)?;
    for first in (0..frames).step_by(model.stats.steps as usize) {
        let mut reader = VideoReader::open(from)?;
        for frame in first..frames.min(first + model.stats.steps) {
            reader.advance()?.context("the video is short")?;
            writer.write(&reader.picture(model.size)?, frame as i64, false)?;
        }
    }
    writer.finish()?;
    live(out, PATH.into())
}

fn write_tables(
    model: &Entry,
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
        ..model.clone()
    };
    let (mut stats, mut ledger) = (Stats::default(), StepLedger::default());
    let (mut random, episode_id) = (StdRng::seed_from_u64(number), entry.episode_id(0));
    let rows = steps.iter().cycle().zip(0..length as u32).map(|(model, step)| {
        let [mouse_dx, mouse_dy] = [model.mouse_dx, model.mouse_dy]
            .map(|counts| (counts * random.random_range(0.5..2.0)).round());
        let t_ns = entry.rate.start_ns(step.into());
        let (episode_id, frame_t_ns) =
            (episode_id.clone(), Some(t_ns - random.random_range(0..33) * 1_000_000));
        let step = Step { episode_id, step, t_ns, frame_t_ns, mouse_dx, mouse_dy, ..model.clone() };
        stats.count(&step);
        ledger.count(&step);
        step
    });
    let steps = write_table(out, format!("steps/{}.parquet", entry.id), rows)?;
    let Entry { id, source, game, tester, task, split, rate, size, video, .. } = entry.clone();
    let episode = Episode {
        episode_id,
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
    };
    let episodes = write_table(out, format!("episodes/{}.parquet", entry.id), [episode])?;
    Ok(Entry { steps, episodes, stats, ledger: ledger.rows(rate).collect(), ..entry })
}

fn write_table<T: Table>(
    out: &Path,
    path: String,
    rows: impl IntoIterator<Item = T>,
) -> Result<LiveFile> {
    let mut writer = TableWriter::create(&out.join(&path))?;
    rows.into_iter().try_for_each(|row| writer.push(row))?;
    writer.finish()?;
    live(out, path)
}

fn live(corpus: &Path, path: String) -> Result<LiveFile> {
    Ok(LiveFile { sha256: sha256_of_file(&corpus.join(&path))?, path })
}
