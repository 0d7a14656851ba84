import os
import uuid

import pytest
from lab import SIZE, rename, run, write_play
from servers import KEY, SECRET, Line, seaweedfs


@pytest.fixture(scope="session", autouse=True)
def _no_settings_of_this_machine(tmp_path_factory):
    for name in list(os.environ):
        if name.startswith(("AWS_", "RAY_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["PLAYTRACE_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["PLAYTRACE_KEYS"] = str(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="session")
def recordings(tmp_path_factory):
    """Steps 0 to 359, in recordings of two episodes each."""
    folder = tmp_path_factory.mktemp("évenings 1")
    for place in range(3):
        rename(write_play(folder / f"play {place}", 120 * place, (70, 50)), f"play-{place}")
    return folder


@pytest.fixture(scope="session")
def corpus(recordings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus é")
    run("curate", recordings, "--out", folder, "--size", SIZE)
    return folder


def pytest_collection_modifyitems(items):
    # SeaweedFS stores nothing in its first 15 seconds.
    items.sort(key=lambda item: "bucket" in item.fixturenames)


@pytest.fixture(scope="session", autouse=True)
def server(_no_settings_of_this_machine, tmp_path_factory):
    with seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as client:
        yield client


class Bucket:
    """A folder in it that no other test has."""

    def __init__(self, client):
        self.client, self.prefix = client, f"{uuid.uuid4().hex[:8]} é+"
        self.url = f"s3://play/{self.prefix}"

    def names(self, folder=""):
        prefix = f"{self.prefix}/{folder}"
        listed = self.client.list_objects_v2(Bucket="play", Prefix=prefix).get("Contents", [])
        return [it["Key"].removeprefix(prefix) for it in listed if not it["Key"].endswith("/")]

    def get(self, name):
        return self.client.get_object(Bucket="play", Key=f"{self.prefix}/{name}")["Body"].read()

    def put(self, name, content):
        self.client.put_object(Bucket="play", Key=f"{self.prefix}/{name}", Body=content)

    def delete(self, name):
        self.client.delete_object(Bucket="play", Key=f"{self.prefix}/{name}")

    def put_folder(self, name, folder):
        for path in filter(os.path.isfile, folder.rglob("*")):
            self.put(f"{name}/{path.relative_to(folder)}", path.read_bytes())


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.meta.endpoint_url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("PLAYTRACE_CACHE", str(tmp_path / "cache"))
    return Bucket(server)


@pytest.fixture
def line(bucket, server, monkeypatch):
    line = Line(server.meta.endpoint_url)
    monkeypatch.setenv("AWS_ENDPOINT_URL", line.endpoint)
    yield line
    line.listener.close()
    line.cut()
