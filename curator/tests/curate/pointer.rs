//! The pointer's position in games that are played with one, and its absence in mouse-look.

use playtrace_curator::{ExportOptions, LeRobotVersion};
use playtrace_schemas::Mode;
use playtrace_schemas::corpus::Selection;
use playtrace_testbed::{PointerGame, Scene, Scene::*};

use super::*;

const PROFILE: &str = "name = 'shades'\ndegrees_per_count = 0.5\n[bindings]\nforward = 'KeyW'";

/// The game says that all is gameplay, so the modes cannot be what finds the pointer.
fn game(scenes: &[Scene]) -> PointerGame {
    PointerGame { mode: Some(Mode::Gameplay), ..PointerGame::new("aim", vec![scenes.into()]) }
}

/// Returns the bench, its corpus, and the pointer's true positions.
fn curated(game: &PointerGame) -> (Bench, Corpus, Vec<Option<[f64; 2]>>) {
    let bench = Bench::new();
    let truth = game.write(&bench.path("in/aim")).unwrap();
    let options = Options { size: Some(Size::new(112, 112)), ..bench.options("in") };
    let corpus = bench.curate_with(&bench.with_profile(PROFILE, options));
    (bench, corpus, truth)
}

fn positions(corpus: &Corpus) -> Vec<Option<[f64; 2]>> {
    corpus.column(|step| Some([step.cursor_x?, step.cursor_y?]))
}

#[test]
fn a_game_that_draws_its_own_cursor_has_the_pointer_and_no_second_cursor() {
    let (_bench, corpus, truth) = curated(&game(&[Aim; 3]));
    assert_eq!(positions(&corpus), truth);
    let (last, others) = corpus.steps.split_last().unwrap();
    assert_eq!(last.cursor_dx, None, "where the pointer went is not known");
    for step in others {
        let pixels =
            [step.cursor_dx, step.cursor_dy].map(|travel| (travel.unwrap() * 400.0).round());
        assert_eq!(pixels, [step.mouse_dx, step.mouse_dy]);
    }
    let darkest = corpus.pictures().unwrap().concat().into_iter().min();
    assert!(darkest > Some(35), "the system's cursor has a black outline: {darkest:?}");
}

#[test]
fn only_mouse_look_turns_the_camera_whichever_cursor_the_player_aims_with() {
    for shows_cursor in [false, true] {
        let scenes = [LookRecentred, Aim, Aim, LookRecentred, Aim, LookGrabbed(120)];
        let (_bench, corpus, truth) = curated(&PointerGame { shows_cursor, ..game(&scenes) });
        assert_eq!(positions(&corpus), truth);
        for (step, pointer) in corpus.steps.iter().zip(truth) {
            let degrees = if pointer.is_some() { 0.0 } else { step.mouse_dx / 2.0 };
            assert_eq!(step.yaw_deg, Some(degrees), "step {}", step.step);
        }
    }
}

#[test]
fn a_cursor_that_is_held_while_a_button_drags_the_view_keeps_its_position() {
    let (_bench, corpus, truth) = curated(&game(&[Aim, Drag, Aim]));
    assert_eq!(positions(&corpus), truth);
    assert_eq!((corpus.steps[45].yaw_deg, corpus.steps[45].cursor_dx), (Some(7.5), Some(0.0)));
}

#[test]
fn a_grabbed_pointer_that_runs_while_the_camera_turns_is_no_cursor() {
    // The slow turns lose little motion at the window's edge, so only the picture tells.
    for counts in [8, 120] {
        let (_bench, corpus, _) =
            curated(&game(&[LookRecentred, LookGrabbed(counts), LookGrabbed(counts)]));
        assert_eq!(spans(&corpus.steps, |step| step.cursor_x.is_some()), [], "{counts}");
    }
}

#[test]
fn exports_have_the_pointer_in_gameplay() {
    let (bench, corpus, truth) = curated(&game(&[Aim; 2]));
    let export = |name: &str, gamewam| {
        let options = ExportOptions {
            corpus: bench.out(),
            out: bench.path(name),
            version: LeRobotVersion::V2,
            gamewam,
            selection: Selection {
                keep_flags: ["frozen", "loading", "duplicate"].map(String::from).into(),
                ..Selection::default()
            },
        };
        playtrace_curator::export(&options, &quiet()).unwrap();
        bench.path(name).join("data/chunk-000/episode_000000.parquet")
    };
    #[derive(serde::Deserialize)]
    struct Row {
        action: Vec<f64>,
        #[serde(default, rename = "observation.cursor")]
        cursor: Vec<f64>,
    }
    let row_45 = |file: PathBuf| {
        let mut rows = Vec::<Row>::new();
        let push = |row| {
            rows.push(row);
            Ok(())
        };
        playtrace_schemas::corpus::read_columns(&file, None, push).unwrap();
        rows.remove(45)
    };
    let [x, y] = truth[45].unwrap();
    let cursor = row_45(export("raw", false)).cursor;
    assert_eq!(cursor.len(), 3);
    assert!(
        cursor.iter().zip([x, y, 1.0]).all(|(ours, true_value)| (ours - true_value).abs() < 1e-6)
    );

    let yaw = corpus.steps[45].cursor_dx.unwrap() * 640.0 * 0.15;
    let action = row_45(export("gamewam", true)).action;
    assert!(yaw.abs() > 1.0 && action.iter().any(|value| (value - yaw).abs() < 1e-4), "{action:?}");
}
