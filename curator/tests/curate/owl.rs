//! Curates OWL Control's recordings, which are made up here from the description in its source.

use playtrace_schemas::corpus::flag;
use playtrace_util::progress::Collected;

use crate::{
    Bench, joined, ordinary_variants, owamcap, repairs, shown_frames, write_numbered_video,
};

pub const METADATA: &str =
    r#"{"game_exe":"C:\\Games\\Quest.exe","session_id":"s","hardware_id":"pc-7","duration":0.5}"#;

/// Makes a log that ends half a second into the video. Events have their milliseconds from its start.
pub fn log(events: &[(i64, &str, &str)]) -> String {
    let held = r#"{"inputs":{"keyboard":[87],"mouse":[]}}"#;
    let all = [&[(-100, "START", held), (0, "VIDEO_START", "[]")], events, &[(500, "END", held)]]
        .concat();
    let line = |(ms, event, arguments): &(i64, &str, &str)| {
        format!("1750000000.{:03},{event},\"{arguments}\"\n", ms + 200)
    };
    all.iter().map(line).fold("timestamp,event_type,event_args\n".into(), |log, line| log + &line)
}

pub fn with_log(log: impl AsRef<[u8]>) -> Bench {
    let bench = Bench::new();
    bench.write("in/owl/inputs.csv", log);
    bench.write("in/owl/metadata.json", METADATA);
    write_numbered_video(&bench.path("in/owl/recording.mp4"), 60, 30);
    bench
}

#[test]
fn input_lines_up_with_the_video_from_its_marker() {
    let events = [
        (60, "MOUSE_MOVE", "[3,-2]"),
        (110, "KEYBOARD", "[87,false]"),
        (120, "MOUSE_MOVE", "[40000,31000]"),
        (160, "MOUSE_BUTTON", "[2,true]"),
        (163, "MOUSE_BUTTON", "[2,false]"),
        (210, "SCROLL", "[-240]"),
        (250, "GAMEPAD_AXIS", r#"[4,0.5,"XInput:0"]"#),
        (260, "GAMEPAD_BUTTON", r#"[1,true,""XInput:0""]"#),
        (300, "SOMETHING_NEW", "[]"),
    ];
    let bench = with_log(log(&events));
    let (_, said) = bench.attempt(&bench.options("in"));
    assert!(said.contains("events left out: 1 (SOMETHING_NEW)"), "{said}");
    let corpus = bench.corpus();
    let episode = &corpus.episodes[0];
    let steps = &corpus.steps;
    assert_eq!((&*episode.game, &*episode.tester), ("quest", "pc-7"));
    assert_eq!(shown_frames(&corpus), (0..10).map(|step| 3 * step).collect::<Vec<_>>());
    assert_eq!(joined(&corpus, |step| &step.keys)[..4], ["KeyW", "KeyW", "KeyW", ""]);
    assert_eq!((steps[1].mouse_dy, corpus.sum(|step| step.mouse_dx)), (-2.0, 3.0));
    assert_eq!(steps[4].wheel, -2.0);
    assert_eq!([&steps[3].pressed, &steps[3].released], [&["right"]; 2]);
    assert_eq!(steps[6].pad_axes.as_ref().unwrap()[2], 0.5);
    assert_eq!(steps[6].pad_buttons, Some(vec!["south".into()]));
    assert_eq!(repairs(&corpus), "absolute_motion=1 input_without_picture=1 unknown_event=1");
}

#[test]
fn frames_that_are_skipped_between_steps_cost_none_that_are_needed() {
    let bench = with_log(log(&[]));
    let [plain, video] = ["plain.mp4", "in/owl/recording.mp4"].map(|name| bench.path(name));
    std::fs::rename(&video, &plain).unwrap();
    let mut ffmpeg = std::process::Command::new("ffmpeg");
    ffmpeg.args(["-v", "error", "-i"]).arg(plain);
    ffmpeg.args("-qp 5 -bf 3 -b_strategy 0 -g 12".split(' '));
    assert!(ffmpeg.arg(video).status().unwrap().success());
    assert_eq!(shown_frames(&bench.curate()), (0..10).map(|step| 3 * step).collect::<Vec<_>>());
}

#[test]
fn an_old_or_crashed_recording_is_kept_and_says_what_is_uncertain() {
    let bench = with_log(log(&[]).replace("VIDEO_START", "HOOK_START"));
    std::fs::remove_file(bench.path("in/owl/metadata.json")).unwrap();
    let corpus = bench.curate();
    assert!(corpus.steps.iter().all(|step| step.has_flag(flag::SYNC_UNCERTAIN)));
    assert_eq!(repairs(&corpus), "no_metadata=1");
}

#[test]
fn a_bad_line_in_the_middle_is_named() {
    let cause = with_log(log(&[(60, "KEYBOARD", "[87]")])).refusal();
    assert!(cause.contains("line 4 is not a row"), "{cause}");
    assert!(cause.contains("KEYBOARD cannot have"), "{cause}");
}

#[test]
fn any_log_puts_each_move_in_its_own_step_in_any_ordinary_form() {
    for seed in 0..20 {
        let mut moves = owamcap::random_moves(seed);
        moves.sort_unstable();
        let arguments: Vec<String> = moves.iter().map(|(_, dx)| format!("[{dx},0]")).collect();
        let mut events = vec![(0, "NEW_EVENT", "[]")];
        events.extend(moves.iter().zip(&arguments).map(|(&(ms, _), xy)| (ms, "MOUSE_MOVE", &**xy)));
        let corpus =
            with_log(&ordinary_variants(&log(&events), "NEW")[seed as usize % 10]).curate();
        owamcap::assert_moves_are_in_their_steps(&corpus, &moves, seed);
    }
}

#[test]
fn a_video_that_ends_early_and_cut_off_metadata_are_warned_of() {
    let late = "1750000005.0,MOUSE_MOVE,\"[1,0]\"\n1750000006.0,END,";
    let bench = with_log(log(&[]).replace("1750000000.700,END,", late).replace("[87]", "[]"));
    bench.write("in/owl/metadata.json", &METADATA[..20]);
    let (_, messages) = bench.attempt(&bench.options("in"));
    assert!(messages.contains("ends early, or has a gap; inputs left out: 1"), "{messages}");
    assert!(messages.contains("cut-off metadata"), "{messages}");
}

#[test]
fn what_a_pad_holds_from_before_the_start_is_held() {
    let pads =
        r#""gamepads":{"XInput:0":{"digital":[2],"analog":{"9":0.25},"axis":{"1":-0.5}}},"mouse""#;
    let step = with_log(log(&[]).replace("\"mouse\"", pads)).curate().steps.remove(0);
    assert_eq!(step.pad_buttons.unwrap(), ["east"]);
    assert_eq!(step.pad_axes.unwrap(), [-0.5, 0.0, 0.0, 0.0, 0.25, 0.0]);
}

#[test]
fn forgotten_play_stays_out_once_it_has_lost_its_metadata() {
    let bench = with_log(log(&[]));
    bench.curate();
    playtrace_curator::forget(&[bench.path("corpus")], "pc-7", &Collected::default()).unwrap();
    std::fs::remove_file(bench.path("in/owl/metadata.json")).unwrap();
    assert!(bench.curate().steps.is_empty());
}

#[test]
fn play_goes_on_after_each_releases_word_for_regained_focus() {
    let away_until = |event| {
        let events = [(100, "UNFOCUS", "[]"), (200, event, "[]"), (310, "MOUSE_MOVE", "[3,0]")];
        let bench = with_log(log(&events));
        let (_, said) = bench.attempt(&bench.options("in"));
        (bench.corpus().sum(|step| step.mouse_dx), said)
    };
    for event in ["REFOCUS", "FOCUS"] {
        assert_eq!(away_until(event), (3.0, String::new()));
    }
    let (moved, said) = away_until("FOCUS_BACK");
    assert!(moved == 0.0 && said.contains("(FOCUS_BACK)") && said.contains("never says"), "{said}");
}

#[test]
fn the_first_release_wrote_python_literals_on_another_clock() {
    let bench = with_log(
        "timestamp,event_type,event_args\n81.25,START,[]\n81.36,KEYBOARD,\"[87, True]\"\n\
         81.46,KEYBOARD,\"[87, False]\"\n81.47,SCROLL,[120]\n81.75,END,[]\n",
    );
    bench.write("in/owl/metadata.json", r#"{"session-id": "s", "hardware-id": "pc-7"}"#);
    let corpus = bench.curate();
    assert_eq!(joined(&corpus, |step| &step.keys)[..6], ["", "", "KeyW", "KeyW", "KeyW", ""]);
    assert_eq!((corpus.steps[4].wheel, &*corpus.episodes[0].tester), (1.0, "pc-7"));
}

#[test]
fn times_in_whole_seconds_are_refused() {
    let rows = ["START,\"[]\"", "MOUSE_MOVE,\"[1,0]\"", "END,\"[]\""];
    let rows: String = rows.iter().map(|row| format!("1750000000,{row}\n")).collect();
    let cause = with_log(format!("timestamp,event_type,event_args\n{rows}")).refusal();
    assert!(cause.contains("inputs.csv has times in whole seconds"), "{cause}");
}

#[test]
fn a_clock_that_goes_back_and_a_choice_among_videos_are_warned_of() {
    let back =
        "1750000000.300,SCROLL,\"[120]\"\n1749999999.000,SCROLL,\"[120]\"\n1750000000.700,END,";
    let bench = with_log(log(&[]).replace("1750000000.700,END,", back));
    std::fs::rename(bench.path("in/owl/recording.mp4"), bench.path("in/owl/game.mp4")).unwrap();
    bench.write("in/owl/a preview.mp4", "small");
    let (_, said) = bench.attempt(&bench.options("in"));
    assert!(said.contains("clock was set back"), "{said}");
    assert!(said.contains("the largest, game.mp4"), "{said}");
    assert!(bench.corpus().steps.iter().all(|step| step.has_flag(flag::SYNC_UNCERTAIN)));
}

#[test]
fn an_unknown_event_is_no_damage_to_verify() {
    let bench = with_log(log(&[(10, "SOMETHING_NEW", "[]")]));
    let said = Collected::default();
    assert!(playtrace_curator::verify(&bench.path("in"), &said).unwrap().failed.is_empty());
    assert!(said.messages().contains("SOMETHING_NEW"));
}
