//! Clips, tasks and splits.

use std::collections::BTreeSet;

use playtrace_curator::{Edit, Options};
use playtrace_schemas::corpus::{Clip, Split, SplitBy, read_table};
use playtrace_testbed::{FakeGame, Phase::*};
use serde_json::json;

use crate::{Bench, corrections::edit, vpt};

fn clips(bench: &Bench) -> Vec<(u32, u32, u32, String, String)> {
    let index = bench.corpus().manifest.clips.unwrap();
    let mut clips = Vec::new();
    read_table(&index.file.path_in(&bench.path("corpus")).unwrap(), |clip: Clip| {
        clips.push((clip.start, clip.steps, clip.anchor, clip.event, clip.task));
        Ok(())
    })
    .unwrap();
    clips
}

#[test]
fn counters_anchor_clips_and_the_rarest_event_keeps_its_place_in_a_small_budget() {
    let row = |tick: u32| {
        let logs = tick / 100;
        let cows = u32::from(tick >= 650);
        json!({"stats": {"minecraft.mine_block:minecraft.oak_log": logs.min(5), "minecraft.kill_entity:minecraft.cow": cows, "minecraft.custom:minecraft.walk_one_cm": tick}})
    };
    let bench = vpt::with_log(vpt::log(&(0..700).map(row).collect::<Vec<_>>()));
    bench.curate();
    let all = clips(&bench);
    assert_eq!((all.len(), &all[0].4), (6, &"mine oak log".to_owned()));
    bench.curate_with(&Options { clip_budget: Some(2), ..bench.options("in") });
    let (start, steps, anchor, event, task) = clips(&bench).pop().unwrap();
    assert_eq!(
        (clips(&bench).len(), anchor - start, steps, &*event, &*task),
        (2, 87, 96, "kill_entity:cow", "kill cow")
    );
}

#[test]
fn changes_of_mode_and_written_tasks_make_clips_and_excluded_steps_do_not() {
    let bench = Bench::playing(&[&FakeGame::new("a", 1, &[(Turn, 100), (Menu, 100), (Turn, 40)])]);
    let corpus =
        bench.curate_with(&Options { task: Some("look about".into()), ..bench.options("in") });
    assert_eq!(corpus.episodes[0].task, "look about");
    edit(&bench, 0..=9, Edit { task: Some("turn 'round".into()), ..Edit::default() });
    let clip = |start, steps, anchor, event: &str, task: &str| {
        (start, steps, anchor, event.to_owned(), task.to_owned())
    };
    let expected = [
        clip(13, 96, 100, "gui_open", "open the menu"),
        clip(113, 96, 200, "gui_close", "close the menu"),
        clip(0, 10, 9, "task", "turn 'round"),
    ];
    assert_eq!(clips(&bench), expected);
    edit(&bench, 50..=50, Edit { exclude: Some(true), ..Edit::default() });
    assert_eq!(clips(&bench), expected[1..]);
}

#[test]
fn split_by_tester_holds_for_recordings_that_come_later() {
    let bench = Bench::new();
    for nth in 0..24 {
        let name = format!("in/{}/{}-0123456789ab-20220401-1200{nth:02}.jsonl", nth / 12, nth % 8);
        bench.write(&name, vpt::log(&[json!({"mouse.dx": nth})]));
    }
    let by_tester = Options { split_by: Some(SplitBy::Tester), ..bench.options("in/0") };
    let first = bench.curate_with(&by_tester).episodes;
    let all = bench.curate_with(&bench.options("in/1")).episodes;
    assert!(first.iter().all(|episode| all.contains(episode)));
    assert_eq!(all.len(), 24);
    assert!(all.iter().all(|episode| episode.split == Split::from_id(&episode.tester)));
    assert_eq!(all.iter().map(|episode| episode.split.name()).collect::<BTreeSet<_>>().len(), 2);
}
