//! Scores the first hits for screenshots and for words, on the films of several games in one corpus.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use playtrace_testbed::{Corpus, run};
use serde::Deserialize;

use crate::{curator::footage::ffmpeg, support::playtrace_executable};

const HITS: usize = 10;
/// The constants of the search were chosen on these games, and on no others.
const TUNING_GAMES: [&str; 4] = ["crawl", "freeciv", "openttd", "supertux"];
/// A shorter appearance of a screen is no visit, but a frame or two on the way to another.
const MIN_VISIT_STEPS: usize = 4;
/// This is `search`'s default number of pictures, which the games of a corpus share.
const PICTURES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Query {
    Screenshot,
    Pillarboxed,
    Thumbnail,
    WordsInGame,
    Words,
}

impl Query {
    fn label(self) -> &'static str {
        match self {
            Self::Screenshot => "PNG at the display's size",
            Self::Pillarboxed => "1920x1080 JPEG with bars",
            Self::Thumbnail => "64x64 PNG",
            Self::WordsInGame => "words, with --game",
            Self::Words => "words, in all games",
        }
    }
}

#[derive(Deserialize)]
struct Found {
    hits: Vec<Hit>,
    skipped: Vec<String>,
}

#[derive(Deserialize)]
struct Hit {
    episode_id: String,
    step: u32,
}

/// What one step truly shows.
struct Truth {
    game: String,
    screen: String,
    /// The steps of one visit to a screen have the same number.
    visit: usize,
}

/// One query's result. With fewer than ten visits to find, only as many hits count as there are.
struct Score {
    visits: usize,
    right: usize,
    /// The number of right hits that are in the same visit as a better hit.
    repeated: usize,
    /// The share of the searched steps that show the screen.
    chance: f64,
}

struct Benchmark<'a> {
    corpus: &'a Path,
    games: usize,
    truth: HashMap<(String, u32), Truth>,
}

/// Each folder is named after a game, and has the film `tour` and the take `screenshots`.
pub fn measure(folders: &[PathBuf], corpus: &Path, with_words: bool) -> Result<()> {
    let benchmark = Benchmark::curate(folders, corpus)?;
    let queries = [Query::Screenshot, Query::Pillarboxed, Query::Thumbnail];
    let words = [Query::Words, Query::WordsInGame].into_iter().filter(|_| with_words);
    let queries: Vec<Query> = queries.into_iter().chain(words).collect();
    let mut groups = BTreeMap::<_, Vec<Score>>::new();
    for folder in folders {
        let game = name_of(folder)?;
        let files = fs_err::read_dir(folder.join("screenshots"))?;
        let files: BTreeSet<_> = files.map(|file| Ok(file?.path())).collect::<Result<_>>()?;
        for screenshot in files {
            print!("{game:16} {:20}", name_of(&screenshot)?);
            for &query in &queries {
                let score = benchmark.score(query, &game, &screenshot)?;
                print!(" {:2}/{:2}", score.right, score.visits.min(HITS));
                groups.entry((query, TUNING_GAMES.contains(&&*game))).or_default().push(score);
            }
            println!();
        }
    }
    for ((query, is_tuning), scores) in groups {
        println!("{}, {} games", query.label(), if is_tuning { "tuning" } else { "other" });
        let with_visits = |visits: std::ops::Range<usize>| -> Vec<&Score> {
            scores.iter().filter(|score| visits.contains(&score.visits)).collect()
        };
        summarise("ten visits or more", &with_visits(HITS..usize::MAX));
        summarise("fewer visits", &with_visits(1..HITS));
    }
    Ok(())
}

fn summarise(label: &str, scores: &[&Score]) {
    let sum = |value: fn(&Score) -> usize| scores.iter().map(|score| value(score)).sum::<usize>();
    println!(
        "  {label}: {} of {} hits are right, with {} repeats; {} of {} screens have nine tenths \
         right; chance is {:.1}%",
        sum(|score| score.right),
        sum(|score| score.visits.min(HITS)),
        sum(|score| score.repeated),
        sum(|score| usize::from(10 * score.right >= 9 * score.visits.min(HITS))),
        scores.len(),
        100.0 * scores.iter().map(|score| score.chance).sum::<f64>() / scores.len().max(1) as f64
    );
}

fn name_of(path: &Path) -> Result<String> {
    Ok(path.file_stem().context("a path has no name")?.to_string_lossy().into())
}

impl<'a> Benchmark<'a> {
    fn curate(folders: &[PathBuf], corpus: &'a Path) -> Result<Self> {
        let mut curate = Command::new(playtrace_executable()?);
        curate.arg("curate").args(folders.iter().map(|folder| folder.join("tour/recording")));
        run(curate.arg("--out").arg(corpus))?;
        let mut changes = HashMap::<String, Vec<(i64, String)>>::new();
        for folder in folders {
            let json = fs_err::read(folder.join("tour/screens.json"))?;
            changes.insert(name_of(folder)?, serde_json::from_slice(&json)?);
        }
        let Corpus { episodes, steps, .. } = Corpus::read(corpus)?;
        let games: HashMap<_, _> =
            episodes.into_iter().map(|own| (own.episode_id, own.game)).collect();
        let mut truth = HashMap::new();
        for step in steps {
            let game = games[&step.episode_id].clone();
            let changes = changes.get(&game).with_context(|| format!("{game} was not given"))?;
            let visit = changes.partition_point(|(t_ns, _)| Some(*t_ns) <= step.frame_t_ns);
            let screen = changes[visit.saturating_sub(1)].1.clone();
            truth.insert((step.episode_id, step.step), Truth { game, screen, visit });
        }
        Ok(Self { corpus, games: folders.len(), truth })
    }

    /// The words for a screen are its name. In all games, any game's screen of that name is right.
    fn score(&self, query: Query, game: &str, screenshot: &Path) -> Result<Score> {
        let screen = name_of(screenshot)?;
        let is_right =
            |own: &&Truth| own.screen == screen && (own.game == game || query == Query::Words);
        let mut visits = HashMap::<_, usize>::new();
        for own in self.truth.values().filter(is_right) {
            *visits.entry((&own.game, own.visit)).or_default() += 1;
        }
        let searched =
            self.truth.values().filter(|own| own.game == game || query != Query::WordsInGame);
        let chance = visits.values().sum::<usize>() as f64 / searched.count() as f64;
        let visits = visits.values().filter(|&&steps| steps >= MIN_VISIT_STEPS).count();

        let hits = self.search(query, game, screenshot)?.into_iter().take(visits.min(HITS));
        let shown = hits.map(|hit| &self.truth[&(hit.episode_id, hit.step)]);
        let right: Vec<_> = shown.filter(is_right).map(|own| (&own.game, own.visit)).collect();
        let repeated = right.len() - BTreeSet::from_iter(&right).len();
        Ok(Score { visits, right: right.len(), repeated, chance })
    }

    fn search(&self, query: Query, game: &str, screenshot: &Path) -> Result<Vec<Hit>> {
        let scratch = tempfile::tempdir()?;
        let converted = |options: &str, name: &str| {
            let path = scratch.path().join(name);
            ffmpeg(screenshot, options, &path).map(|_| path)
        };
        let mut search = Command::new(playtrace_executable()?);
        search.arg("search").arg(self.corpus).args(["--json", "--limit", &HITS.to_string()]);
        let share = (PICTURES / self.games).to_string();
        let words = name_of(screenshot)?;
        match query {
            Query::Screenshot => search.arg("--image").arg(screenshot),
            Query::Pillarboxed => {
                let options = "-vf scale=-2:1080,pad=1920:1080:-1:-1 -q:v 8";
                search.arg("--image").arg(converted(options, "wide.jpg")?)
            }
            Query::Thumbnail => search.arg("--image").arg(converted("-s 64x64", "small.png")?),
            Query::WordsInGame => {
                search.args(["--text", &words, "--game", game, "--pictures", &share])
            }
            Query::Words => search.args(["--text", &words]),
        };
        let Found { hits, skipped } = serde_json::from_slice(&run(&mut search)?)?;
        anyhow::ensure!(skipped.is_empty(), "{}", skipped.join("; "));
        Ok(hits)
    }
}
