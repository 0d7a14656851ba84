//! Searching by a picture, by a step, by words and for rare footage.

use std::{ops::Range, process::Command};

use playtrace_curator::{
    freeze_subset,
    search::{Hit, Query, Search, search, write_hits_file},
};
use playtrace_schemas::corpus::{Correction, Selection, StepTime};
use playtrace_testbed::Phase::*;

use super::*;

const MENUS: [Range<u32>; 3] = [40..60, 100..130, 250..270];
const NOTICE: Range<u32> = 170..190;
const GLITCH: Range<u32> = 80..82;

/// `a` opens its menu three times. `b` is in the same world, and has a glitch of two steps.
fn corpus() -> Bench {
    let a = [(Turn, 40), (Menu, 20), (Turn, 40), (Menu, 30), (Turn, 40), (Notice, 20), (Turn, 60)];
    let a = FakeGame::new("a", 1, &[&a[..], &[(Menu, 20), (Turn, 30)]].concat());
    let b = [(Turn, 20), (Notice, 20), (Turn, 40), (Load, 2), (Turn, 40), (Notice, 20), (Turn, 20)];
    let bench = Bench::playing(&[&a, &FakeGame::new("b", 2, &b)]);
    bench.curate();
    bench
}

fn find(corpus: &Path, query: Query, selection: Selection) -> anyhow::Result<Vec<Hit>> {
    let corpus = playtrace_storage::Corpus::open(corpus)?;
    Ok(search(&corpus, &Search { selection, ..Search::new(query) }, &quiet())?.hits)
}

fn hits(corpus: &Path, query: Query) -> Vec<Hit> {
    find(corpus, query, Selection::default()).unwrap()
}

fn like(episode_id: &str, step: u32) -> Query {
    Query::Like { episode_id: episode_id.into(), step }
}

fn words(text: &str) -> Query {
    Query::Words { text: text.into(), model: None }
}

/// Returns the spans of some hits, which must all be in the episode `id`, in order of time.
fn spans_in(id: &str, hits: &[Hit]) -> Vec<Range<u32>> {
    let is_sound = |hit: &Hit| (hit.start..hit.start + hit.steps).contains(&hit.step);
    assert!(hits.iter().all(|hit| hit.episode_id == id && is_sound(hit)), "{hits:?}");
    let mut spans: Vec<_> = hits.iter().map(|hit| hit.start..hit.start + hit.steps).collect();
    spans.sort_by_key(|span| span.start);
    spans
}

/// Returns one frame of a video as an image file, after an FFmpeg filter.
fn screenshot(video: &Path, frame: u32, filter: &str, codec: &str) -> Query {
    let mut ffmpeg = Command::new("ffmpeg");
    ffmpeg.args(["-v", "error", "-i"]).arg(video).arg("-vf");
    ffmpeg.arg(format!("select=eq(n\\,{frame}),{filter}"));
    ffmpeg.args(["-frames:v", "1", "-c:v", codec, "-f", "image2pipe", "-"]);
    Query::Image(ffmpeg.output().unwrap().stdout)
}

/// Saves a correction of the recording `a`, as the studio does, and does not apply it.
fn save(bench: &Bench, steps: Range<usize>, edit: impl Fn(&mut Correction)) {
    let corpus = bench.corpus();
    let times = corpus.column(|step| StepTime::from(step));
    let mut correction = Correction::for_steps("a", &times, Rate::hz(20), steps);
    edit(&mut correction);
    correction.append(&bench.out()).unwrap();
}

#[test]
fn a_screenshot_or_a_step_finds_each_visit_once_and_a_glitch_is_the_rarest() {
    let bench = corpus();
    let out = &bench.out();
    let before = bench.corpus_files();
    let video = bench.path("in/a/video/000000.mkv");
    for (filter, codec) in [
        ("scale=801:601", "png"),
        ("scale=1000:720,pad=1280:720:-1:-1", "mjpeg"),
        ("scale=640:360,pad=640:480:-1:-1:white", "png"),
        ("scale=48:48", "png"),
    ] {
        let found = hits(out, screenshot(&video, 110, filter, codec));
        assert!(found.is_sorted_by(|a, b| a.score >= b.score));
        assert!(found[0].score > 0.85 && MENUS[1].contains(&found[0].step), "{filter}: {found:?}");
        assert_eq!(spans_in("a-0000", &found[..3]), MENUS, "{filter}");
    }
    let in_motion = &hits(out, screenshot(&video, 224, "scale=640:480", "png"))[0];
    assert!(in_motion.episode_id == "a-0000" && in_motion.step.abs_diff(224) <= 8, "{in_motion:?}");

    let notices = hits(out, like("a", NOTICE.start + 5));
    assert_eq!(spans_in("a-0000", &notices[..1]), [NOTICE]);
    assert_eq!(spans_in("b-0000", &notices[1..3]), [20..40, 122..142]);
    let file = bench.path("hits.csv");
    write_hits_file(&file, &notices[1..2]).unwrap();
    let only_there = Selection { from: Some(file), ..Selection::default() };
    let there = find(out, like("a", NOTICE.start + 5), only_there).unwrap();
    assert_eq!(spans_in("b-0000", &there), spans_in("b-0000", &notices[1..2]));

    assert_eq!(spans_in("b-0000", &hits(out, Query::Rare)[..1]), [GLITCH]);

    let error = |query, selection| format!("{:#}", find(out, query, selection).unwrap_err());
    let misspelt = Selection { skip_tasks: vec!["typo".into()], ..Selection::default() };
    assert!(error(like("a", 0), misspelt).contains("there is no task \"typo\""));
    assert!(error(like("a", 300), Selection::default()).contains("give a step from 0 to 299"));
    let Query::Image(mut cut) = screenshot(&video, 0, "null", "png") else { unreachable!() };
    cut.truncate(cut.len() / 2);
    assert!(error(Query::Image(cut), Selection::default()).contains("cut off"));
    assert!(bench.corpus_files() == before);
}

#[test]
fn words_find_tasks_and_notes_and_no_search_finds_what_is_excluded_or_erased() {
    let bench = corpus();
    let out = &bench.out();
    save(&bench, 10..70, |line| line.task = Some("Open the doors".into()));
    save(&bench, 110..111, |line| line.note = Some("door".into()));
    let doors = hits(out, words("DOOR"));
    assert_eq!(doors[0].matched.as_deref(), Some("note: door"));
    assert_eq!(spans_in("a-0000", &doors), [10..70, 110..111]);
    assert_eq!(hits(out, words("window")), []);
    freeze_subset(out, "all", Selection::default(), &quiet()).unwrap();
    let subset = &bench.path("corpus@all");

    // A saved exclusion counts before it is applied, and after. It does not reach a subset.
    save(&bench, 35..65, |line| line.exclude = Some(true));
    for _ in 0..2 {
        assert_eq!(spans_in("a-0000", &hits(out, words("door"))), [10..35, 65..70, 110..111]);
        assert_eq!(spans_in("a-0000", &hits(out, like("a", 110))[..2]), MENUS[1..]);
        assert_eq!(hits(subset, words("DOOR")), doors);
        assert_eq!(spans_in("a-0000", &hits(subset, like("a", 110))[..3]), MENUS);
        bench.curate_with(&bench.no_inputs());
    }

    save(&bench, 160..200, |line| line.erase = true);
    for _ in 0..2 {
        for corpus in [out, subset] {
            let notices = hits(corpus, like("b", 30));
            assert_eq!(spans_in("b-0000", &notices[..2]), [20..40, 122..142]);
            let is_erased = |hit: &Hit| {
                hit.episode_id == "a-0000" && hit.start < 200 && hit.start + hit.steps > 160
            };
            assert!(!notices.iter().any(is_erased), "{notices:?}");
        }
        bench.curate_with(&bench.no_inputs());
    }
}

#[test]
fn a_corpus_of_an_older_version_is_searched_and_left_as_it_is() {
    for version in 1..=4 {
        let bench = Bench::new();
        bench.copy_fixture(&format!("v{version}/corpus"), "corpus");
        let before = bench.corpus_files();
        let episode = bench.corpus().episodes.into_iter().find(|own| own.video.is_some()).unwrap();
        let video = bench.out().join(episode.video.unwrap());
        let found = hits(&bench.out(), screenshot(&video, 0, "scale=640:360", "png"));
        let Hit { episode_id, start, score, .. } = &found[0];
        assert!((episode_id, *start) == (&episode.episode_id, 0) && *score > 0.8, "{found:?}");
        assert!(!hits(&bench.out(), Query::Rare).is_empty());
        assert_eq!(hits(&bench.out(), words("nowhere")), []);
        assert!(bench.corpus_files() == before);
    }
}
