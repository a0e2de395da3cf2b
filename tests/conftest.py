import os
import shutil
import uuid
from pathlib import Path
from tempfile import TemporaryDirectory

import boto3
import pytest
from faulty_s3 import FaultyProxy
from helpers import WHISTLERS, tiny, upload, whistler, write_lines
from hypothesis import settings

import batfm
from batfm.storage import s3

_NO_WEIGHTS = TemporaryDirectory()  # whatever this machine has downloaded before
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": _NO_WEIGHTS.name}
# Tests reach no cloud account, whatever this machine is set up for.
for name in [name for name in os.environ if name.startswith(("AWS_", "SBATCH_"))]:
    del os.environ[name]
os.environ |= {
    "AWS_ENDPOINT_URL": os.environ.get("BATFM_TEST_S3", "http://127.0.0.1:9"),
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "testtest",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1",
}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["BATFM_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """The manifest of 60 short simulated recordings."""
    return batfm.simulate(tmp_path_factory.mktemp("survey"), 60, duration_s=0.5).out


@pytest.fixture(scope="session")
def shards(survey, tmp_path_factory):
    return batfm.shard(survey, tmp_path_factory.mktemp("shards"), shard_size="3MB")


@pytest.fixture(scope="session")
def run(survey, shards, tmp_path_factory):
    """A finished run of two epochs, with a validation loss and a probe after each."""
    return batfm.train(
        "laptop",
        *tiny(shards, tmp_path_factory.mktemp("run")),
        f"data.val_shards={shards.folder}",
        f"probe.manifest={survey}",
        *("probe.target=call_type", "probe.every_epochs=1", "trainer.max_epochs=2"),
    )


@pytest.fixture(scope="session")
def whistlers(tmp_path_factory):
    """A manifest of three species that even random weights tell apart, at four sites."""
    folder = tmp_path_factory.mktemp("whistlers")
    lines = [
        {"path": whistler(folder / f"{label}-{n}.wav", khz, seed=n).name, "label": label}
        | {
            "site": f"site {n % 4}",
            "time": f"2024-06-1{n % 4}T22:0{n}:00",
            "lat": 45.123,
            "lon": -93.456,
        }
        for label, khz in WHISTLERS.items()
        for n in range(8)
    ]
    return write_lines(folder / "manifest.jsonl", lines)


@pytest.fixture(scope="session")
def encoder():
    from batfm.models.encoder import ModelConfig  # the hub's client reads its settings on import
    from batfm.models.loading import baseline

    return baseline(ModelConfig(backbone="resnet10t", input_size=112))


@pytest.fixture(scope="session")
def head(encoder, whistlers, tmp_path_factory):
    return Path(batfm.fit(encoder, whistlers, tmp_path_factory.mktemp("head")))


@pytest.fixture(scope="module")
def browser():
    """For one module at a time, since Playwright keeps an event loop running meanwhile."""
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=quiet + microphone)


@pytest.fixture
def page(browser):
    """Any script error, or request beyond this machine, fails the test."""
    faults, local = [], ("http://127.0.0.1", "file:", "data:", "blob:")
    with browser.new_context(viewport={"width": 1300, "height": 900}, locale="en-GB") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda r: r.url.startswith(local) or faults.append(r.url))
        yield page
    assert not faults


@pytest.fixture(scope="session")
def bucket():
    """A bucket on the server that `scripts/local-s3` started."""
    if "BATFM_TEST_S3" not in os.environ:
        pytest.skip("needs scripts/local-s3")
    bucket = boto3.resource("s3").Bucket(f"test-{uuid.uuid4().hex}")
    bucket.create()
    yield bucket
    bucket.meta.client.close()


@pytest.fixture(scope="session")
def archive(bucket, survey):
    """The URL of the survey's recordings on S3."""
    return upload(bucket, survey.parent / "recordings", "archive")


@pytest.fixture
def proxy(bucket, monkeypatch):
    """Puts a server that misbehaves on request between batfm and S3."""
    with FaultyProxy(os.environ["BATFM_TEST_S3"]) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        monkeypatch.setattr(s3, "_FIRST_PAUSE_S", 1e-5)
        s3._client.cache_clear()
        yield proxy
    s3._client.cache_clear()
