"""Curating from and into a bucket, and training from one."""

import json
import shutil
import struct
import subprocess

import playtrace
import pytest
from lab import FIXTURES, SIZE, attempt, number_in, refusal, run, snapshot, wait_for, write_play
from torch.utils.data import DataLoader


def steps(corpus):
    return playtrace.Corpus(corpus).table("steps")


def videos(corpus):
    return [entry["video"] for entry in playtrace.Corpus(corpus).manifest["recordings"]]


def cached_bytes(tmp_path):
    files = (tmp_path / "cache/buckets").glob("*/**/*")
    return sum(path.stat().st_size for path in files if path.is_file())


def test_bucket_to_bucket_gives_the_local_corpus_and_a_rerun_fetches_nothing(
    bucket, line, recordings, corpus, tmp_path
):
    inputs, out = f"{bucket.url}/in", f"{bucket.url}/corpus/"
    run("upload", recordings, "--to", inputs)
    assert run("curate", inputs, "--out", out, "--size", SIZE)["encoded"] == 3
    assert (steps(out), videos(out)) == (steps(corpus), videos(corpus))
    assert playtrace.Corpus(out).table("episodes")["source"][0].as_py() == f"{inputs}/play-0"
    assert run("verify", out)["files"] == len(bucket.names("corpus/")) - 2
    assert run("inspect", out)["steps"] == 360
    assert sum(row["steps"] for row in run("list", out, "episodes")["episodes"]) == 360
    clip = ("clip", out, "--episode", "play-0-0001", "--steps", "3-9", "--out", tmp_path / "clips")
    assert run(*clip)["clips"][0]["pictures_from"] == "source"
    events = bucket.get("in/play-0/events/000000.arrows")
    bucket.delete("in/play-0/events/000000.arrows")
    assert run(*clip)["clips"][0]["pictures_from"] == "corpus"
    bucket.put("in/play-0/events/000000.arrows", events)

    before, line.sent = bucket.get("corpus/corpus.json"), bytearray()
    ended = attempt("curate", bucket.url, "--out", out)
    assert (json.loads(ended.stdout)["encoded"], ended.returncode) == (0, 0), ended.stderr
    assert bucket.get("corpus/corpus.json") == before
    assert b".mkv HTTP" not in line.sent and b".parquet HTTP" not in line.sent
    assert not list((tmp_path / "cache/buckets/work").iterdir())

    run("curate", write_play(tmp_path / "more", 600), "--out", out)
    assert b"/evidence/play-" not in line.sent


def test_other_formats_and_single_objects_are_found(bucket, corpus, tmp_path):
    run("export", corpus, "--format", "lerobot-v2.1", "--out", tmp_path / "set")
    bucket.put_folder("in/set", tmp_path / "set")
    row = {"mouse": {"x": 64, "y": 36, "dx": 3, "dy": 0, "buttons": []}, "keyboard": {"keys": []}}
    # The folder's name is its recorder's version, by which motion in a GUI is scaled.
    log = tmp_path / "vpt/6.8/walk.jsonl"
    log.parent.mkdir(parents=True)
    log.write_text("\n".join([json.dumps({**row, "isGuiOpen": True})] * 9))
    bucket.put_folder("in/vpt", tmp_path / "vpt")
    bucket.put("in/vpt/notes.jsonl", '{"note": 1}')
    bucket.put("in/vpt/", b"")
    run("curate", f"{bucket.url}/in/vpt/6.8/walk.jsonl", "--out", tmp_path / "out")
    run("curate", log, "--out", tmp_path / "local")
    assert steps(tmp_path / "out") == steps(tmp_path / "local")
    assert steps(tmp_path / "out")["mouse_dx"][0].as_py() == 6
    for encoded in [6, 0]:
        every = run("curate", f"{bucket.url}/in", "--out", tmp_path / "out")
        assert (every["curated"], every["encoded"], every["steps"]) == (7, encoded, 369)


def owamcap(video):
    """Returns a log of ten frames of `video`, at 20 a second."""

    def record(opcode, body):
        return struct.pack("<BQ", opcode, len(body)) + body

    def text(value):
        return struct.pack("<I", len(value)) + value

    log = b"\x89MCAP0\r\n" + record(0x01, text(b"") + text(b""))
    log += record(0x04, struct.pack("<HH", 1, 0) + text(b"screen") + text(b"json") + text(b""))
    for pts_ns in range(0, 500_000_000, 50_000_000):
        message = json.dumps({"media_ref": {"uri": video, "pts_ns": pts_ns}}).encode()
        log += record(0x05, struct.pack("<HIQQ", 1, 0, 10**18 + pts_ns, 0) + message)
    return log + record(0x0F, bytes(4))


def test_a_video_is_plain_only_if_no_log_of_its_prefix_names_it(bucket, recordings, tmp_path):
    for number, name in enumerate("xyz"):
        video = recordings / f"play {number}/video/000000.mkv"
        bucket.put(f"{name}.mkv", video.read_bytes())
    bucket.put("a.mcap", owamcap("x.mkv"))
    bucket.put("b.mcap", owamcap("y.mkv"))
    out = tmp_path / "out"
    assert run("curate", f"{bucket.url}/a.mcap", "--out", out, "--size", SIZE)["curated"] == 1
    assert run("curate", bucket.url, "--out", out)["curated"] == 3
    sources = [entry["source"] for entry in playtrace.Corpus(out).manifest["recordings"]]
    assert sorted(sources) == [f"{bucket.url}/{name}" for name in ["a.mcap", "b.mcap", "z.mkv"]]


def test_a_recording_that_is_not_what_was_uploaded_stops_no_other(bucket, recordings, tmp_path):
    run("upload", recordings, "--to", bucket.url)
    bucket.put("play-1/video/000000.mkv", bucket.get("play-2/video/000000.mkv"))
    bucket.delete("play-2/upload.json")
    bucket.put("play-2/recording.json", "{")
    message = refusal("curate", bucket.url, f"{bucket.url}/none", "--out", tmp_path / "out")
    assert f"{bucket.url}/play-1: its video/000000.mkv is not what was uploaded" in message
    assert f"{bucket.url}/play-2/recording.json is damaged" in message
    assert f"{bucket.url}/none: it does not exist" in message
    assert len(steps(tmp_path / "out")) == 120


def test_a_place_that_is_in_use_or_must_be_a_folder_is_refused(bucket, recordings, corpus):
    bucket.put("mine.txt", "mine")
    assert "holds other files" in refusal("curate", recordings, "--out", bucket.url)
    assert "holds no corpus" in refusal("merge", f"{bucket.url}/none")
    assert "is in a bucket" in refusal("train", corpus, "--out", bucket.url)
    assert "is in a bucket" in refusal("export", corpus, "--format=lerobot-v3", "--out", bucket.url)
    assert bucket.names() == ["mine.txt"]


def test_corrections_and_forgetting_work_there(bucket, corpus, tmp_path):
    out = f"{bucket.url}/corpus"
    bucket.put_folder("corpus", corpus)
    run("correct", out, "--episode", "play-1-0000", "--steps", "0-9", "--exclude")
    run("curate", write_play(tmp_path / "other", 500, tester="t02"), "--out", out)
    assert sum("excluded" in flags for flags in steps(out)["flags"].to_pylist()) == 10
    assert len(bucket.names("corpus/corrections/")) == 1
    theirs = [video["sha256"] for video in videos(corpus)]
    list(playtrace.Windows(out, 50, split=None))

    assert run("forget", out, "--tester", "t01")["recordings"] == 3
    assert run("verify", out)["files"] == len(bucket.names("corpus/")) - 2 == 8
    cached = [path.name for path in (tmp_path / "cache/buckets/files").iterdir()]
    assert cached and not any(name.startswith(tuple(theirs)) for name in cached)


def test_inferred_input_there_is_erased_and_undone(bucket):
    out = f"{bucket.url}/corpus"
    bucket.put_folder("corpus", FIXTURES / "v6/corpus")
    [stored] = bucket.names("corpus/inferred/")
    run("correct", out, "--episode", "video-", "--steps", "0-4", "--erase")
    [redacted] = bucket.names("corpus/inferred/")
    assert redacted != stored
    assert run("label", out, "--undo")["steps"] == 58 - 5 - 9
    assert not bucket.names("corpus/inferred/")
    assert steps(out)["input_confidence"].null_count == run("verify", out)["steps"] == 54


def test_a_subset_there_is_read_inspected_and_exported_as_on_a_disk(bucket, corpus, tmp_path):
    copy = shutil.copytree(corpus, tmp_path / "copy")
    run("subset", copy, "menus", "--mode", "gui")
    bucket.put_folder("corpus", copy)
    local, remote = f"{copy}@menus", f"{bucket.url}/corpus@menus"
    assert steps(remote) == steps(local)
    assert run("inspect", remote)["steps"] == len(steps(remote)) == 90
    assert number_in(playtrace.Windows(remote, 5, split=None)[1]["frames"][0]) == 35
    spans = tmp_path / "spans.csv"
    spans.write_text("episode_id\nplay-0-0000\n")
    for name, source in [("local", local), ("remote", remote)]:
        run("export", source, "--from", spans, "--format=lerobot-v3", "--out", tmp_path / name)
    assert snapshot(tmp_path / "remote") == snapshot(tmp_path / "local")


def test_of_two_writers_the_slower_fails_and_harms_nothing(
    bucket, line, corpus, server, monkeypatch
):
    bucket.put_folder("corpus", corpus)
    correct = ["correct", f"{bucket.url}/corpus", "--exclude", "--episode"]
    # By then it has read the corpus, and has not written it.
    line.stall_at = 6000
    slower = subprocess.Popen(["playtrace", *correct, "play-0-0000"], stderr=subprocess.PIPE)
    wait_for("the line to stall", line.stalled.is_set)
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.meta.endpoint_url)
    run(*correct, "play-1-0000")
    line.cut()
    assert b"another playtrace has changed" in slower.communicate()[1]
    run("verify", f"{bucket.url}/corpus")


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Its recordings and its videos are some megabytes each."""
    folder = tmp_path_factory.mktemp("noisy")
    for place in range(3):
        write_play(folder / f"in/{place}", place, [1000], noisy=True)
    run("curate", folder / "in", "--out", folder / "corpus", "--size", SIZE)
    return folder


def test_inputs_larger_than_the_cache_pass_through_it(bucket, noisy, tmp_path, monkeypatch):
    sent = run("upload", noisy / "in", "--to", bucket.url)["bytes_sent"]
    curate = ["curate", bucket.url, "--out", tmp_path / "out", "--size", SIZE]
    monkeypatch.setenv("PLAYTRACE_CACHE_GB", str(sent / 10e9))
    assert "raise PLAYTRACE_CACHE_GB" in refusal(*curate)
    monkeypatch.setenv("PLAYTRACE_CACHE_GB", str(sent / 2e9))
    run(*curate)
    assert videos(tmp_path / "out") == videos(noisy / "corpus")
    assert cached_bytes(tmp_path) == 0


def test_workers_read_only_what_they_need_within_the_limit(
    bucket, line, noisy, tmp_path, monkeypatch
):
    bucket.put_folder("corpus", noisy / "corpus")
    video_bytes = sum(path.stat().st_size for path in (noisy / "corpus/video").iterdir())
    monkeypatch.setenv("PLAYTRACE_CACHE_GB", str(video_bytes / 2e9))
    windows = playtrace.Windows(f"{bucket.url}/corpus", 4, split=None)
    windows[0]
    assert line.bytes["down"] < video_bytes / 3
    for window in DataLoader(windows, None, sampler=range(0, len(windows), 37), num_workers=2):
        assert [number_in(it) for it in window["frames"]] == window["mouse"][:, 0].tolist()
    assert 0 < cached_bytes(tmp_path) <= video_bytes / 2

    shutil.rmtree(tmp_path / "cache/buckets/files")
    (tmp_path / "cache/buckets/files").mkdir()
    bucket.delete(f"corpus/{videos(noisy / 'corpus')[2]['path']}")
    with pytest.raises(playtrace.Error, match="mp4 is missing"):
        windows[-1]


def test_training_from_a_bucket_gives_the_weights_of_a_local_run(bucket, corpus, tmp_path):
    bucket.put_folder("corpus", corpus)
    config = tmp_path / "quick.toml"
    config.write_text("[training]\nbatch = 2\n[autoencoder.training]\nsteps = 2\nbatch = 2\n")
    weights = []
    for place, source in enumerate([corpus, f"{bucket.url}/corpus"]):
        out = tmp_path / f"run {place}"
        run("train", source, "--out", out, "--config", config, "--steps", 2, "--device", "cpu")
        run("train", "--out", out, "--resume", "--steps", 3, "--device", "cpu")
        weights.append((out / "model.safetensors").read_bytes())
    assert weights[0] == weights[1]


def test_stored_uploads_and_parts_still_merge(bucket, tmp_path):
    bucket.prefix = "fixture"
    bucket.put_folder("in/engine", FIXTURES / "v1/engine")
    bucket.put_folder("corpus/.parts", FIXTURES / "v1/parts")
    assert run("merge", "s3://play/fixture/corpus")["steps"] == 170
    assert run("curate", "s3://play/fixture/in", "--out", tmp_path / "out")["steps"] == 170


def test_an_older_manifest_there_does_not_bring_back_a_forgotten_tester(bucket, recordings):
    out = f"{bucket.url}/corpus"
    run("curate", recordings / "play 0", "--out", out, "--size", "32x32")
    older = bucket.get("corpus/corpus.json")
    run("forget", out, "--tester", "t01")
    bucket.put("corpus/corpus.json", older)
    assert "playtrace rebuild" in refusal("curate", recordings, "--out", out)
    run("rebuild", out)
    assert run("curate", recordings, "--out", out)["steps"] == 0
