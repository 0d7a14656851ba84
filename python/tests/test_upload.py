import json
import random
import shutil
import subprocess

import playtrace
import pytest
from lab import FIXTURES, picture, refusal, run, snapshot, wait_for
from servers import KEY, SECRET, free_ports

MIB = 1 << 20


@pytest.fixture
def evening(recordings, tmp_path):
    return shutil.copytree(recordings / "play 0", tmp_path / "recordings/évening 1")


@pytest.fixture
def long_evening(evening):
    (evening / "video/000001.mkv").write_bytes(random.Random(0).randbytes(30 * MIB))
    return evening


def assert_same(bucket, recording):
    files = snapshot(recording)
    assert sorted(bucket.names("play-0/")) == sorted([*files, "upload.json"])
    sums = json.loads(bucket.get("play-0/upload.json"))["sha256"]
    assert sums == {name: digest.hex() for name, digest in files.items()}
    assert all(bucket.get(f"play-0/{name}") == (recording / name).read_bytes() for name in files)


def uploading(recording, bucket):
    command = ["playtrace", "upload", "--json", recording, "--to", bucket.url]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def test_finished_recordings_go_once_and_stay_here(bucket, evening):
    before = snapshot(evening)
    with playtrace.Writer(evening.with_name("running"), game="g", rate=20) as writer:
        writer.add(picture(0))
        first = run("upload", evening.parent, "--to", bucket.url, "--limit", 50)
        second = run("upload", evening.parent, evening, "--to", bucket.url)
    assert (first["uploaded"], first["in_use"], first["deleted"]) == (1, 1, 0)
    assert (second["uploaded"], second["already_there"], second["bytes_sent"]) == (0, 1, 0)
    assert all(name.startswith("play-0/") for name in bucket.names())
    assert snapshot(evening) == before
    assert_same(bucket, evening)


@pytest.mark.parametrize("is_given_up", [False, True])
def test_an_upload_killed_midway_completes_on_retry(
    bucket, line, long_evening, tmp_path, is_given_up
):
    line.stall_at = 20 * MIB
    killed = uploading(long_evening, bucket)
    wait_for("the line to stall", line.stalled.is_set)
    killed.kill()
    killed.communicate()
    line.cut()
    assert "play-0/recording.json" not in bucket.names()
    assert run("curate", bucket.url, "--out", tmp_path / "corpus")["recordings"] == 0
    if is_given_up:
        [journal] = (tmp_path / "cache/uploads").iterdir()
        key = f"{bucket.prefix}/play-0/video/000001.mkv"
        upload = json.loads(journal.read_text())["upload_id"]
        bucket.client.abort_multipart_upload(Bucket="play", Key=key, UploadId=upload)

    sent = run("upload", long_evening, "--to", bucket.url)["bytes_sent"]
    assert sent // MIB == (30 if is_given_up else 14)
    assert_same(bucket, long_evening)


def test_a_broken_connection_costs_one_piece(bucket, line, long_evening):
    line.stall_at = 20 * MIB
    upload = uploading(long_evening, bucket)
    wait_for("the line to stall", line.stalled.is_set)
    line.cut()
    assert json.loads(upload.communicate()[0])["uploaded"] == 1
    assert line.bytes["up"] < 39 * MIB
    assert_same(bucket, long_evening)


def test_nothing_is_deleted_until_it_reads_back_the_same(bucket, evening):
    run("upload", evening, "--to", bucket.url)
    before, name = snapshot(evening), "play-0/events/000000.arrows"
    bucket.put(name, bucket.get(name)[::-1])
    assert "nothing was deleted" in refusal("upload", evening, "--to", bucket.url, "--delete")
    assert snapshot(evening) == before

    bucket.delete(name)
    (evening / "notes.txt").write_text("mine")
    assert run("upload", evening, "--to", bucket.url, "--delete")["deleted"] == 1
    assert [path.name for path in evening.iterdir()] == ["notes.txt"]


def test_a_partial_copy_never_replaces_the_whole(bucket, evening, recordings):
    run("upload", evening, "--to", bucket.url)
    (evening / "video/000000.mkv").unlink()
    assert "another copy" in refusal("upload", evening, "--to", bucket.url, "--delete")
    assert_same(bucket, recordings / "play 0")


def test_a_cut_replaces_what_was_sent_and_an_old_copy_does_not_bring_it_back(bucket, tmp_path):
    whole, cut = FIXTURES / "v1/engine", FIXTURES / "v1/engine-cut"
    run("upload", whole, "--to", bucket.url)
    assert run("upload", cut, "--to", bucket.url)["uploaded"] == 1
    # As if that had been cut off.
    bucket.delete("engine/recording.json")
    assert "another copy" in refusal("upload", whole, "--to", bucket.url)
    assert run("upload", cut, "--to", bucket.url)["uploaded"] == 1
    assert "another copy" in refusal("upload", whole, "--to", bucket.url)
    run("curate", bucket.url, "--out", tmp_path / "corpus")
    steps = playtrace.Corpus(tmp_path / "corpus").table("steps").to_pydict()
    assert steps["mouse_dx"] == [n for [n] in steps["state"]] == [*range(20), *range(150, 170)]


def test_the_teams_settings_are_enough_as_any_editor_saves_them(
    bucket, evening, server, monkeypatch
):
    for name in ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]:
        monkeypatch.delenv(name)
    settings = {"to": bucket.url, "endpoint": server.meta.endpoint_url, "limit": 50}
    settings |= {"access_key_id": KEY, "secret_access_key": SECRET}
    lines = [f"{name} = {json.dumps(it, ensure_ascii=False)}" for name, it in settings.items()]
    monkeypatch.chdir(evening.parents[1])
    with open("playtrace.toml", "w", encoding="utf-16", newline="\r\n") as file:
        file.write("\n".join(["[upload]", *lines]))
    assert run("upload")["uploaded"] == 1
    assert_same(bucket, evening)


def test_each_mistake_has_its_remedy(bucket, evening, monkeypatch):
    closed = f"http://127.0.0.1:{free_ports(1)[0]}"
    for remedy, url, changes in [
        ("such as s3://bucket/folder", "play/folder", {}),
        ("bucket that does not exist", "s3://absent/folder", {}),
        ("check the key", bucket.url, {"AWS_SECRET_ACCESS_KEY": "wrong"}),
        ("copy it again", bucket.url, {"AWS_ACCESS_KEY_ID": "key\n"}),
        ("set AWS_ACCESS_KEY_ID", bucket.url, {"AWS_ACCESS_KEY_ID": None}),
        ("cannot be reached", bucket.url, {"AWS_ENDPOINT_URL": closed}),
        ("is no address", bucket.url, {"AWS_ENDPOINT_URL": "127.0.0.1:1"}),
    ]:
        with monkeypatch.context() as patch:
            for name, value in changes.items():
                patch.setenv(name, value) if value else patch.delenv(name)
            message = refusal("upload", evening, "--to", url)
        assert remedy in message and url in message and SECRET not in message
    settings = evening.with_name("playtrace.toml")
    settings.write_text(f"[upload]\nsecret_access_key = “{SECRET}”")
    message = refusal("upload", evening, "--config", settings)
    assert "line 2" in message and SECRET not in message
    assert "does not exist" in refusal("upload", evening / "none", evening, "--to", bucket.url)
    assert_same(bucket, evening)


def test_an_upload_says_how_many_typed_spans_remain(bucket, tmp_path):
    subprocess.run(["playtrace-bench", "studio-recordings", tmp_path / "made"], check=True)
    assert run("upload", tmp_path / "made/typed", "--to", bucket.url)["typed_spans"] == 1
