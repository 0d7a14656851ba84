use std::sync::Arc;

use playtrace_media::arrow_cursor;
use playtrace_schemas::{
    MILLISECOND_NS,
    Mode::{Gameplay, Gui},
    Size,
    corpus::{Step, flag},
    recording::{
        self,
        EventKind::{self, *},
        FrameStatus,
        Pause::Chat,
    },
};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use super::*;
use crate::timeline::SourceStep;

const KEPT: EventKind = Frame(FrameStatus::Kept);

fn key(down: bool) -> EventKind {
    Key { code: "KeyW".into(), down }
}

fn motion(dx: f64) -> EventKind {
    Motion { dx, dy: 0.0 }
}

fn frames(times_ms: impl IntoIterator<Item = i64>) -> Vec<(i64, EventKind)> {
    times_ms.into_iter().map(|ms| (ms, KEPT)).collect()
}

/// Returns the episodes of a recording that has focus from the start.
fn aligned(rate: u16, events: &[&[(i64, EventKind)]]) -> (Vec<Vec<Step>>, RepairLog) {
    let start = [(0, Focus(true)), (0, Geometry { x: 0, y: 0, size: Size::new(200, 100) })];
    let events = start.into_iter().chain(events.concat());
    let events = events.map(|(ms, kind)| Ok(Event::at(ms * MILLISECOND_NS, kind)));
    let mut episodes: Vec<Vec<Step>> = Vec::new();
    let mut repairs = RepairLog::default();
    let mut collect = |SourceStep { starts_episode, step, .. }| {
        episodes.extend(starts_episode.then(Vec::new));
        episodes.last_mut().unwrap().push(step);
        Ok(())
    };
    let rates = Rates { steps: Rate::hz(rate), frames: Rate::hz(30) };
    align(events, rates, &[], |_| Ok(None), &mut repairs, &mut collect).unwrap();
    (episodes, repairs)
}

fn column<T>(steps: &[Step], value: impl Fn(&Step) -> T) -> Vec<T> {
    steps.iter().map(value).collect()
}

#[test]
fn at_a_boundary_both_the_frame_and_the_input_belong_to_the_new_step() {
    let (episodes, _) = aligned(20, &[&[(50, motion(7.0))], &frames([0, 49, 50, 51, 101])]);
    let pairs =
        column(&episodes[0], |step| (step.frame_t_ns.unwrap() / MILLISECOND_NS, step.mouse_dx));
    assert_eq!(pairs, [(0, 0.0), (50, 7.0), (51, 0.0)]);
}

#[test]
fn motion_after_a_change_of_mode_goes_to_the_first_step_of_that_mode() {
    let by_engine = [Mode(Some(Gameplay)), Mode(Some(Gui))];
    let by_cursor = [Cursor(None), Cursor(Some(Arc::new(arrow_cursor())))];
    for [closed, open] in [by_engine, by_cursor] {
        let menu =
            [(0, closed.clone()), (10, motion(1.0)), (80, open.clone()), (150, motion(20.0))];
        let brief = [(390, closed.clone()), (450, open), (460, motion(300.0)), (470, closed)];
        let (episodes, repairs) = aligned(5, &[&menu, &brief, &frames((0..=700).step_by(50))]);
        assert_eq!(column(&episodes[0], |step| step.mouse_dx), [1.0, 20.0, 0.0, 0.0]);
        assert_eq!(repairs.counts()["motion_without_step"], 1);
    }
}

#[test]
fn two_clicks_differ_from_one_hold() {
    let left = |down| Button { button: recording::Button::Left, down };
    let clicks = [(10, left(true)), (13, left(false)), (60, left(true)), (63, left(false))];
    let hold = [(10, key(true)), (60, key(true)), (70, key(false))];
    let (episodes, _) = aligned(20, &[&frames([0, 120]), &clicks, &hold]);
    let edges = column(&episodes[0], |step| {
        [&step.keys, &step.buttons, &step.pressed, &step.released].map(|names| names.join("+"))
    });
    assert_eq!(edges[0], ["KeyW", "left", "KeyW+left", "left"]);
    assert_eq!(edges[1], ["KeyW", "left", "left", "KeyW+left"]);
    assert_eq!(edges[2], ["", "", "", ""]);
}

#[test]
fn a_still_screen_is_no_gap() {
    let still: Vec<_> = (1..=100).map(|i| (i * 100, Frame(FrameStatus::Unchanged))).collect();
    let (episodes, _) = aligned(20, &[&frames([0]), &still]);
    assert_eq!(episodes.iter().map(Vec::len).collect::<Vec<_>>(), [200]);
}

#[test]
fn silence_from_capture_ends_the_episode_at_its_last_frame() {
    let blind = [(500, motion(1.0)), (1500, motion(1.0))];
    let (episodes, repairs) = aligned(20, &[&frames([0, 100, 2010, 2100]), &blind]);
    let starts: Vec<_> =
        episodes.iter().map(|steps| column(steps, |s| s.t_ns / MILLISECOND_NS)).collect();
    assert_eq!(starts, [vec![0, 50, 100], vec![2010, 2060]]);
    assert_eq!(repairs.counts()[INPUT_WITHOUT_PICTURE], 2);
    assert_eq!(repairs.left_out[left_out::NO_CAPTURE], 1860 * MILLISECOND_NS);
}

#[test]
fn a_loss_of_focus_ends_the_episode_with_its_input_and_forgets_what_was_held() {
    let input = [(10, key(true)), (70, motion(3.0)), (80, Focus(false)), (300, Focus(true))];
    let (episodes, _) = aligned(20, &[&frames([0, 60, 310, 350]), &input]);
    assert_eq!(column(&episodes[0], |step| step.mouse_dx), [0.0, 3.0]);
    assert_eq!(episodes[0][1].flags, [flag::PARTIAL]);
    assert_eq!((episodes[1][0].t_ns, episodes[1][0].keys.len()), (310 * MILLISECOND_NS, 0));
}

#[test]
fn dropped_frames_flag_the_steps_that_show_an_older_one() {
    let (episodes, _) = aligned(20, &[&frames([0, 90, 170]), &[(40, Frame(FrameStatus::Dropped))]]);
    let flags = column(&episodes[0], |step| step.flags.join("+"));
    assert_eq!(flags, ["", flag::DROPPED_FRAME, "", flag::PARTIAL]);
}

#[test]
fn the_cursor_has_a_position_only_while_visible_and_recentring_is_no_travel() {
    let at = |x| Pointer { x, y: 25.0 };
    let shown = Cursor(Some(Arc::new(arrow_cursor())));
    let cursor = [(0, at(0.0)), (0, shown), (20, at(50.0)), (60, at(100.0)), (61, Cursor(None))];
    let (episodes, _) = aligned(20, &[&frames([0, 120]), &cursor]);
    assert_eq!(
        column(&episodes[0], |step| (step.cursor_x, step.cursor_y, step.cursor_dx)),
        [(Some(0.0), Some(0.25), Some(0.25)), (Some(0.25), Some(0.25), None), (None, None, None)]
    );
}

#[test]
fn a_pause_ends_the_episode_and_a_mark_lands_in_its_step() {
    let input = [(10, key(true)), (60, Mark), (80, Pause(Chat))];
    let (episodes, _) = aligned(20, &[&frames([0, 60, 90, 310, 350]), &input, &[(300, Resume)]]);
    assert_eq!(column(&episodes[0], |step| step.marks.join("")), ["", "mark"]);
    assert_eq!((episodes[1][0].t_ns, episodes[1][0].keys.len()), (310 * MILLISECOND_NS, 0));
}

#[test]
fn a_pad_gives_its_taps_and_mean_deflections_while_it_is_connected() {
    let south = |down| PadButton { code: "south".into(), down };
    let left_y = |value| PadAxis { slot: 1, value };
    let pad = [
        (60, Pad(Some("pad".into()))),
        (110, south(true)),
        (113, south(false)),
        (125, left_y(1.0)),
        (200, left_y(-0.5)),
        (275, Pad(None)),
    ];
    let (episodes, _) = aligned(20, &[&frames([0, 320]), &pad]);
    let left_ys = column(&episodes[0], |step| step.pad_axes.as_ref().map(|axes| axes[1]));
    assert_eq!(left_ys, [None, Some(0.0), Some(0.5), Some(1.0), Some(-0.5), Some(-0.25), None]);
    let tap = &episodes[0][2];
    assert_eq!([tap.pad_buttons.as_ref().unwrap(), &tap.pressed, &tap.released], [&["south"]; 3]);
    assert_eq!(episodes[0][3].pad_buttons, Some(Vec::new()));
}

#[test]
fn any_input_lands_in_the_step_that_spans_it() {
    for seed in 0..50 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let rate = random.random_range(1..=144);
        let mut times =
            |count| (0..count).map(|_| random.random_range(0..3000)).collect::<Vec<i64>>();
        let shots: Vec<i64> = times(40).into_iter().chain([0, 1000, 2000, 3000]).collect();
        let moves: Vec<_> = times(200).into_iter().map(|ms| (ms, motion(ms as f64))).collect();
        let (episodes, repairs) = aligned(rate, &[&moves, &frames(shots.clone())]);
        assert_eq!((episodes.len(), repairs.counts().len()), (1, 0));

        for (step, index) in episodes[0].iter().zip(0..) {
            let span = Rate::hz(rate).start_ns(index)..Rate::hz(rate).start_ns(index + 1);
            let within =
                moves.iter().map(|(ms, _)| *ms).filter(|ms| span.contains(&(ms * MILLISECOND_NS)));
            let shown =
                shots.iter().map(|ms| ms * MILLISECOND_NS).filter(|&t_ns| t_ns <= span.start);
            assert_eq!(step.t_ns, span.start, "seed {seed}");
            assert_eq!(step.mouse_dx, within.sum::<i64>() as f64, "seed {seed}");
            assert_eq!(step.frame_t_ns, shown.max(), "seed {seed}");
        }
        let total: f64 = episodes[0].iter().map(|step| step.mouse_dx).sum();
        assert_eq!(total, moves.iter().map(|(ms, _)| *ms).sum::<i64>() as f64, "seed {seed}");
    }
}

#[test]
fn steps_and_time_left_out_add_up_to_the_recording_whatever_interrupts_it() {
    const END_MS: i64 = 20_000;
    for seed in 0..50 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut events = vec![(END_MS, Stop)];
        for second in 0..END_MS / 1000 {
            let start = second * 1000;
            let length = random.random_range(100..900);
            let (off, on) = match random.random_range(0..6) {
                0 => continue,
                1 => (Focus(false), Focus(true)),
                2 => (Pause(Chat), Resume),
                _ => (Mark, Mark),
            };
            events.extend(frames((start..start + 1000).step_by(33)));
            events.extend([(start + 7, off), (start + length, on)]);
        }
        let (episodes, repairs) = aligned(20, &[&events]);
        let in_steps_ms = 50 * episodes.iter().map(Vec::len).sum::<usize>() as i64;
        let left_out_ms = repairs.left_out.values().sum::<i64>() / MILLISECOND_NS;
        assert!((END_MS..=END_MS + 50).contains(&(in_steps_ms + left_out_ms)), "seed {seed}");
    }
}
