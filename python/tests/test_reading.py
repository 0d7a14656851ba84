import json
import pickle
import shutil
import subprocess

import numpy as np
import playtrace
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lab import FIXTURES, SIZE, number_in, picture, run


def assert_aligned(window):
    numbers = [number_in(frame) for frame in window["frames"]]
    assert numbers == window["mouse"][:, 0].tolist() == window["state"][:, 0].tolist()
    assert window["keys"][:, 0].tolist() == [number % 3 > 0 for number in numbers]
    assert window["mode"].tolist() == [number % 20 >= 15 for number in numbers]
    return numbers[0]


@pytest.mark.parametrize("name", ["episodes", "steps", "clips"])
def test_a_table_is_what_pyarrow_reads_in_buffers_that_pyarrow_never_made(corpus, name):
    before = pa.total_allocated_bytes()
    table = playtrace.Corpus(corpus).table(name)
    assert pa.total_allocated_bytes() - before < 4096
    assert len(table) > 0
    assert table.to_pylist() == pq.read_table(corpus / name).to_pylist()


@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4"])
def test_a_corpus_of_each_version_opens(version):
    corpus = playtrace.Corpus(FIXTURES / version / "corpus")
    assert len(corpus.table("steps")) == corpus.manifest["stats"]["steps"]
    without_screen = 0 if version == "v4" else len(corpus.table("steps"))
    assert corpus.table("steps", "screen")["screen"].null_count == without_screen
    assert not any(corpus.table("steps", "input_confidence")["input_confidence"].to_pylist())
    assert len(corpus.table("episodes")) == corpus.manifest["stats"]["episodes"]
    assert playtrace.Windows(corpus, 2, split=None)[-1]["frames"].any()


def test_a_window_has_the_sound_of_its_own_steps_only_when_asked(corpus):
    stored = FIXTURES / "v8" / "corpus"
    (episode,) = playtrace.Corpus(stored).table("episodes").to_pylist()
    decode = ["ffmpeg", "-v", "error", "-i", stored / episode["audio"], "-f", "f32le", "-"]
    whole = np.frombuffer(subprocess.check_output(decode), np.float32).reshape(-1, 2)
    assert episode["consent_version"] == "1" and np.abs(whole).max() > 0.1

    windows = playtrace.Windows(stored, 4, split=None, audio=True)
    for window in pickle.loads(pickle.dumps(windows)).shuffled(0, 0):
        start = 2400 * (episode["video_start"] + window["step"])
        assert window["has_audio"]
        np.testing.assert_allclose(window["audio"], whole[start : start + 4 * 2400], atol=1e-3)
    assert "audio" not in playtrace.Windows(stored, 4, split=None)[0]

    silent = playtrace.Windows(corpus, 4, split=None, audio=True)[0]
    assert not silent["has_audio"] and not silent["audio"].any()


def test_windows_have_input_that_was_not_logged_only_when_asked_and_then_say_so(corpus, tmp_path):
    run("export", corpus, "--format", "lerobot-v3", "--out", tmp_path / "exported")
    (path,) = tmp_path.glob("exported/data/*/*.parquet")
    table, column = pq.read_table(path), "playtrace.step_v1"
    steps = [json.loads(text) for text in table[column].to_pylist()]
    steps[1].update(flags=["inferred_input"], input_confidence=0.75)
    steps[2].update(flags=["missing_input"])
    edited = pa.array(map(json.dumps, steps))
    pq.write_table(table.set_column(table.schema.get_field_index(column), column, edited), path)
    mixed = tmp_path / "mixed"
    run("curate", tmp_path / "exported", "--out", mixed, "--size", SIZE)

    flags = ["inferred_input", "missing_input"]
    assert playtrace.Windows(mixed, 3, split=None).left_out == dict.fromkeys(flags, 1)
    windows = playtrace.Windows(mixed, 3, split=None, keep_flags=flags)
    window = next(window for window in windows if not window["has_input"].all())
    assert window["is_inferred"].tolist() == [False, True, False]
    assert window["has_input"].tolist() == window["has_mouse"].tolist() == [True, True, False]
    np.testing.assert_equal(window["input_confidence"], [np.nan, 0.75, np.nan])
    inferred = playtrace.Corpus(mixed, flags="inferred_input").table("steps")
    assert inferred["input_confidence"].to_pylist() == [0.75]


def test_columns_come_in_the_order_asked_and_mistakes_are_named(corpus, tmp_path):
    opened = pickle.loads(pickle.dumps(playtrace.Corpus(corpus)))
    assert opened.table("steps", ["mode", "keys", "step"]).column_names == ["mode", "keys", "step"]
    for remedy, mistake in {
        "choose from: episode_id": lambda: opened.table("steps", "key"),
        "choose episodes": lambda: opened.table("step"),
        "does not exist": lambda: playtrace.Corpus(tmp_path / "none"),
        "selected span has 70": lambda: playtrace.Windows(corpus, 71, split=None),
        "no step is in the split": lambda: playtrace.Windows(corpus, 1, split="dev"),
        '^there is no game "doom"': lambda: playtrace.Windows(corpus, 1, games="doom"),
        "testers is empty": lambda: playtrace.Windows(corpus, 1, testers=[]),
        "corpora is empty": lambda: playtrace.Windows([], 1),
        "even sides": lambda: playtrace.Windows(corpus, 1, width=33),
    }.items():
        with pytest.raises(playtrace.Error, match=remedy):
            mistake()


def test_a_damaged_table_is_refused(corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "copy")
    first, second, _ = sorted((copy / "steps").iterdir())
    second.write_bytes(first.read_bytes())
    with pytest.raises(playtrace.Error, match=f"^{second} has changed"):
        playtrace.Corpus(copy).table("steps")


def test_windows_are_aligned_and_stay_within_episodes(corpus):
    windows = playtrace.Windows(corpus, 8, split=None)
    assert (windows.key_slots, windows.state_slots, windows.pad_slots) == (["KeyW"], ["n"], [])
    ends = [70, 120, 190, 240, 310, 360]
    starts = [n for n in range(360) if not any(n < end < n + 8 for end in ends)]
    assert [assert_aligned(window) for window in windows] == starts
    assert (windows[-1]["episode_id"], windows[np.int64(-1)]["step"]) == ("play-2-0001", 42)
    with pytest.raises(IndexError):
        windows[len(windows)]


def test_pictures_can_be_fewer_and_smaller(corpus):
    window = playtrace.Windows(corpus, 41, split=None, height=32, width=80, frame_step=20)[3]
    assert window["frames"].shape == (3, 32, 80, 3)
    assert [number_in(frame) for frame in window["frames"]] == [3, 23, 43]
    assert len(window["mouse"]) == 41


def test_excluded_steps_are_in_no_window_and_a_changed_corpus_is_noticed(corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "copy")
    opened = playtrace.Corpus(copy)
    pickled = pickle.dumps(playtrace.Windows(copy, 8, split=None))
    run("correct", copy, "--episode", "play-0-0000", "--steps", "10-19", "--exclude")
    with pytest.raises(playtrace.Error, match="has changed since it was opened"):
        pickle.loads(pickled)
    with pytest.raises(playtrace.Error, match="has changed since it was opened"):
        opened.table("steps")
    windows = playtrace.Windows(copy, 8, split=None)
    firsts = [(windows[index]["step"], assert_aligned(windows[index])) for index in range(5)]
    assert firsts == [(step, step) for step in [0, 1, 2, 20, 21]]


def test_columns_can_be_those_of_another_corpus(corpus):
    slots = {"key_slots": ["KeyA", "KeyW"], "state_slots": ["m", "n"], "pad_slots": ["left_x"]}
    window = playtrace.Windows(corpus, 1, split=None, **slots)[1]
    assert (window["keys"].tolist(), window["pad_axes"].tolist()) == ([[False, True]], [[0]])
    np.testing.assert_equal(window["state"], [[np.nan, 1]])


def test_windows_leave_out_saved_exclusions_and_wrong_steps_and_count_them(tmp_path):
    with playtrace.Writer(tmp_path / "play", game="stripes", rate=20) as writer:
        for number in range(60):
            writer.add(picture(number) * (not 40 <= number < 50), mouse=(number, 0))
    corpus = tmp_path / "corpus"
    run("curate", tmp_path / "play", "--out", corpus, "--size", SIZE)
    times = playtrace.Corpus(corpus).table("steps", ["t_ns"])["t_ns"].to_pylist()
    [entry] = playtrace.Corpus(corpus).manifest["recordings"]
    span = {"recording_id": entry["id"], "start_ns": times[10], "end_ns": times[15]}
    (corpus / "corrections").mkdir()
    (corpus / "corrections/mine.jsonl").write_text(
        json.dumps({"version": 1, **span, "exclude": True})
    )

    windows = playtrace.Windows(corpus, 1, split=None)
    assert windows.left_out == {"excluded": 5, "black": 10}
    numbers = [int(window["mouse"][0, 0]) for window in windows]
    assert numbers == [*range(10), *range(15, 40), *range(50, 60)]
    assert len(playtrace.Windows(corpus, 1, split=None, keep_flags=["black"])) == 55
