import signal
import subprocess
import sys

import numpy as np
import playtrace
import pytest
from lab import FIXTURES, SIZE, number_in, picture, run, write_play


def steps_of(recording, tmp_path, *options):
    report = run("curate", recording, "--out", tmp_path / "corpus", "--size", SIZE, *options)
    run("verify", tmp_path / "corpus")
    return playtrace.Corpus(tmp_path / "corpus").table("steps").to_pydict(), report


@pytest.mark.parametrize("rate", [1, 7, 20, 35, 60, 240])
def test_each_step_comes_back_with_its_own_picture_at_any_rate(tmp_path, rate):
    lengths = (31, 1, 2, 66)
    steps, report = steps_of(write_play(tmp_path / "in", 0, lengths, rate), tmp_path)
    numbers = range(100)
    assert steps["step"] == [step for length in lengths for step in range(length)]
    assert steps["mouse_dx"] == list(numbers)
    assert steps["state"] == [[number] for number in numbers]
    assert steps["keys"] == [["KeyW"] * (number % 3 > 0) for number in numbers]
    assert steps["mode"] == ["gui" if number % 20 >= 15 else "gameplay" for number in numbers]
    assert set(steps["mode_source"]) == {"engine"}
    assert not any("partial" in flags for flags in steps["flags"])
    assert not any(line["status"] == "left_out" for line in report["ledger"])
    windows = playtrace.Windows(tmp_path / "corpus", 1, split=None)
    assert windows.rate == rate
    assert [number_in(window["frames"][0]) for window in windows] == list(numbers)


def test_every_kind_of_input_is_kept_and_nothing_carries_over(tmp_path):
    with playtrace.Writer(
        tmp_path / "in", game="g", rate=35, task="go", state=["a", "b"], sensitivity=0.5
    ) as writer:
        held = {"keys": {"w": True, "a": False}, "buttons": "left"}
        writer.add(picture(0), **held, mouse=np.array([4, -2]), mode="gameplay", state={"b": 1})
        writer.add(picture(1), cursor=(0.25, 0.5), mode="gui", wheel=-1, mark=True)
        writer.add(picture(2), cursor=(0.5, 0.5), mode="gameplay", state={"a": np.nan, "b": None})
        writer.add(picture(3)[::-1], pad_buttons=["south"], pad_axes={"left_x": -0.5})
        writer.add(np.zeros((16, 16, 3), np.uint8))
    steps, _ = steps_of(tmp_path / "in", tmp_path)
    assert steps["keys"] == [["KeyW"], [], [], [], []]
    assert steps["buttons"] == [["left"], [], [], [], []]
    assert (steps["mouse_dy"][0], steps["yaw_deg"][0], steps["wheel"][:2]) == (-2, 2, [0, -1])
    assert steps["cursor_x"] == [None, 0.25, 0.5, None, None]
    assert steps["cursor_dx"][1] == 0.25
    window = playtrace.Windows(tmp_path / "corpus", 3, split=None)[0]
    np.testing.assert_array_equal(window["cursor"], [[np.nan] * 2, [0.25, 0.5], [0.5, 0.5]])
    assert steps["marks"] == [[], ["mark"], [], [], []]
    assert steps["state"] == [[None, 1]] + [[None, None]] * 4
    assert steps["pad_buttons"][3:] == [["south"], []]
    assert [axes[0] for axes in steps["pad_axes"][3:]] == pytest.approx([-0.5, 0], abs=1e-6)
    assert [source == "engine" for source in steps["mode_source"]] == [1, 1, 1, 0, 0]
    assert playtrace.Corpus(tmp_path / "corpus").table("episodes")["task"].to_pylist() == ["go"]


def test_another_rate_keeps_all_the_motion(tmp_path):
    steps, _ = steps_of(write_play(tmp_path / "in", 0, [70], 35), tmp_path, "--rate", 20)
    assert (len(steps["step"]), sum(steps["mouse_dx"])) == (40, sum(range(70)))


def test_a_refused_step_says_why_and_leaves_no_trace(tmp_path):
    mistakes = {
        "is no key": {"keys": ["jump"]},
        "is no mouse button": {"buttons": ["fire"]},
        "is no pad axis": {"pad_axes": {"x": 0}},
        "from -1 to 1": {"pad_axes": {"left_x": float("nan")}},
        "from 0 to 1": {"pad_axes": {"left_trigger": -1}},
        "not pixels": {"cursor": (100, 50)},
        "is no mode": {"mode": "menu"},
        "is no slot": {"state": {"health": 1}},
        "give finite ones": {"mouse": (float("inf"), 0)},
        "crop or pad them to 34x16": {"frame": np.zeros((16, 33, 3), np.uint8)},
        "give uint8": {"frame": np.zeros((3, 16, 16))},
    }
    with playtrace.Writer(tmp_path / "in", game="g", rate=20) as writer:
        for number, (remedy, given) in enumerate(mistakes.items()):
            with pytest.raises(playtrace.Error, match=remedy):
                writer.add(**{"frame": picture(0), **given})
            writer.add(picture(number), mouse=(number, 0))
    with pytest.raises(playtrace.Error, match="closed"):
        writer.add(picture(0))
    with pytest.raises(playtrace.Error, match="holds a recording"):
        playtrace.Writer(tmp_path / "in", game="g", rate=20)
    assert steps_of(tmp_path / "in", tmp_path)[0]["mouse_dx"] == list(range(len(mistakes)))


@pytest.mark.parametrize(
    ("at_step_44", "status", "kept"),
    [
        ("os.kill(os.getpid(), 9)", -signal.SIGKILL, 40),
        ("writer.end_episode(); os.kill(os.getpid(), 9)", -signal.SIGKILL, 45),
        ("os.wait() if os.fork() else sys.exit(writer.close())", 0, 60),
    ],
)
def test_a_recording_outlasts_its_engine_and_its_forks(tmp_path, at_step_44, status, kept):
    engine = f"""
import os, sys, playtrace
from lab import picture
writer = playtrace.Writer(sys.argv[1], game="g", rate=20)
for number in range(60):
    writer.add(picture(number), mouse=(number, 0))
    if number == 44:
        {at_step_44}
"""
    ended = subprocess.run([sys.executable, "-c", engine, tmp_path / "in"], check=False)
    assert ended.returncode == status
    assert steps_of(tmp_path / "in", tmp_path)[0]["mouse_dx"][:kept] == list(range(kept))


def test_the_stored_recording_of_an_engine_reads_whole(tmp_path):
    steps, _ = steps_of(FIXTURES / "v1/engine", tmp_path)
    assert steps["state"] == [[number] for number in range(170)]
    assert steps["mode"].count("gui") == 40
