"""Filters, subsets and spans' tasks, from Python and from the terminal."""

import json
import pickle
import shutil

import duckdb
import playtrace
import pyarrow.parquet as pq
import pytest
from lab import SIZE, number_in, picture, refusal, rename, run, snapshot, write_play
from test_reading import assert_aligned

MINIATURE = """
picture = 32
eval_windows = 2
history.memory = "none"
training.batch = 2
autoencoder = { width = 4, channels = 2, training = { steps = 2, batch = 2 } }
"""


def numbers(corpus, **filters):
    return playtrace.Corpus(corpus, **filters).table("steps", "mouse_dx")["mouse_dx"].to_pylist()


def test_tables_windows_and_summaries_agree_on_what_filters_choose(corpus):
    in_menus = [number for number in range(360) if number % 20 >= 15]
    menus = pickle.loads(pickle.dumps(playtrace.Corpus(corpus, modes="gui", skip_flags=[])))
    assert menus.table("steps")["mouse_dx"].to_pylist() == in_menus
    assert menus.manifest["stats"]["steps"] == len(in_menus)
    # A menu's first step opens it, and the step after its last one closes it.
    events = playtrace.Corpus(corpus).table("clips")["event"].to_pylist()
    clips = playtrace.Corpus(corpus, modes="gameplay").table("clips", "event")
    assert len(clips) == events.count("gui_close") > 0
    assert len(menus.table("clips")) == events.count("gui_open")

    summary = run("inspect", corpus, "--mode", "gui")
    assert (summary["steps"], summary["seconds"], summary["clips"]) == (90, 4.5, 0)
    assert summary["modes"]["gameplay"]["steps"] == 0
    assert run("inspect", corpus, "--skip-mode", "gui")["clips"] == len(clips)
    windows = playtrace.Windows(corpus, 5, split=None, skip_modes=["gameplay"])
    assert [assert_aligned(window) for window in windows] == in_menus[::5]


def test_a_query_is_a_selection(corpus, tmp_path):
    spans = tmp_path / "spans é.parquet"
    query = f"SELECT * FROM '{corpus}/steps/*.parquet' WHERE mouse_dx BETWEEN 188 AND 193"
    duckdb.sql(query).write_parquet(str(spans))
    assert numbers(corpus, from_=spans) == list(range(188, 194))
    episodes = playtrace.Corpus(corpus, from_=spans).table("episodes")
    assert episodes["episode_id"].to_pylist() == ["play-1-0000", "play-1-0001"]
    windows = playtrace.Windows(corpus, 3, splits=["train", "val", "test"], from_=spans)
    assert [assert_aligned(window) for window in windows] == [190, 191]


def test_mistakes_in_filters_are_named(corpus):
    for remedy, mistake in {
        "expected `gameplay` or `gui`": lambda: playtrace.Corpus(corpus, modes="menu"),
        "is not a date": lambda: playtrace.Corpus(corpus, dates="today"),
        "modes is empty": lambda: playtrace.Corpus(corpus, modes=[]),
        'no flag "lazy"': lambda: playtrace.Windows(corpus, 1, skip_flags="lazy"),
        "its path would lose": lambda: playtrace.Windows(playtrace.Corpus(corpus, modes="gui"), 1),
    }.items():
        with pytest.raises(playtrace.Error, match=remedy):
            mistake()
    with pytest.raises(TypeError, match="the filters are games"):
        playtrace.Corpus(corpus, game="stripes")


def test_two_subsets_of_one_recording_each_give_their_own_steps(corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "copy")
    for mode in ["gui", "gameplay"]:
        run("subset", copy, mode, "--mode", mode)
    windows = playtrace.Windows([f"{copy}@gui", f"{copy}@gameplay", copy], 1, split=None, height=16)
    assert sorted(int(window["mouse"][0, 0]) for window in windows) == list(range(360))


def test_a_spans_task_reaches_steps_and_windows_as_soon_as_it_is_saved(corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "copy")
    run("correct", copy, "--episode", "play-0-0000", "--steps", "10-19", "--task", "find the clé")
    times = playtrace.Corpus(copy).table("steps", "t_ns")["t_ns"].to_pylist()
    saved = {"recording_id": "play-0", "start_ns": times[30], "end_ns": times[32], "task": "hide"}
    (copy / "corrections/mine.jsonl").write_text(json.dumps({"version": 1, **saved}))

    expected = [None] * 10 + ["find the clé"] * 10 + [None] * 10 + ["hide"] * 2 + [None] * 8
    tasks = playtrace.Corpus(copy).table("steps", "span_task")["span_task"].to_pylist()
    assert tasks[:40] == expected
    windows = playtrace.Windows(copy, 1, split=None)
    assert [windows[index]["task"] or None for index in range(40)] == expected
    assert numbers(copy, tasks="hide") == [30, 31]


def test_a_subset_without_idle_play_trains_resumes_and_exports_alike_after_changes(tmp_path):
    with playtrace.Writer(tmp_path / "play", game="stripes", rate=20) as writer:
        for number in range(200):
            mouse = (0, 0) if 90 <= number < 120 else (number + 1, 0)
            writer.add(picture(number), mouse=mouse, mode="gameplay")
    rename(tmp_path / "play", "play-0")
    corpus, calm = tmp_path / "corpus é", f"{tmp_path}/corpus é@calm"
    run("curate", tmp_path / "play", "--out", corpus, "--size", SIZE)
    run("subset", corpus, "calm", "--skip-flags", "idle")
    kept = [*range(90), *range(120, 200)]
    assert [number_in(it["frames"][0]) for it in playtrace.Windows(calm, 1, split=None)] == kept

    def export(name):
        exported = run("export", calm, "--format", "lerobot-v3", "--out", tmp_path / name)
        assert (exported["episodes"], exported["steps"]) == (2, 170)
        return snapshot(tmp_path / name)

    before = export("before")
    config = tmp_path / "quick.toml"
    config.write_text(MINIATURE)
    out = tmp_path / "run"
    run("train", calm, "--out", out, "--config", config, "--steps", 2, "--device", "cpu")
    spans = out / "trained-on.parquet"
    trained_on = numbers(corpus, from_=spans)
    assert len(trained_on) == sum(pq.read_table(spans)["steps"].to_pylist()) > 0
    assert {number - 1 for number in trained_on} < set(kept)

    run("curate", write_play(tmp_path / "more", 600), "--out", corpus)
    run("correct", corpus, "--episode", "play-0", "--steps", "0-199", "--mode", "gui")
    assert run("train", "--out", out, "--resume", "--steps", 3, "--device", "cpu")["steps"] == 3
    assert export("after") == before
    whole, frozen = run("inspect", corpus), run("inspect", calm)
    assert (whole["steps"], whole["subsets"]) == (250, ["calm"])
    assert (frozen["steps"], frozen["subset"], frozen["pending_corrections"]) == (170, "calm", 0)
    assert frozen["modes"]["gui"]["steps"] == 0

    run("correct", corpus, "--episode", "play-0", "--steps", "0-59", "--erase")
    assert "when play is erased" in refusal("train", "--out", out, "--resume", "--steps", 4)
