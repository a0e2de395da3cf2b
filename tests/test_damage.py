"""Everything that batfm stores is read whole, or refused in one line that names it."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from helpers import entry

import batfm
from batfm.buzz.scorer import Scorer
from batfm.classify.head import Head
from batfm.events.detector import Detector
from batfm.web.store import Store


def zeroed(path, share, length=64):
    """Over bytes that were not all zero."""
    content = bytearray(path.read_bytes())
    at = next(n for n in range(int(share * len(content)), len(content)) if content[n])
    content[at : at + length] = bytes(len(content[at : at + length]))
    path.write_bytes(content)


@pytest.fixture(scope="module")
def stored(run, shards, head, survey, tmp_path_factory):
    top = tmp_path_factory.mktemp("stored")
    for name, folder in (("run", run), ("shards", shards), ("head", head)):
        shutil.copytree(folder, top / name)
    batfm.finetune(run, survey, top / "detector", steps=1)
    batfm.export(run, top / "export")
    batfm.fit_buzzes(survey, top / "scorer" / "scorer.json")
    return top


READERS = {
    "head/head.safetensors": Head.read,
    "detector/detector.safetensors": Detector.read,
    "run/checkpoints/last.ckpt": batfm.load,
    "run/trained_on.npy": batfm.load,
    "run/run.json": batfm.status,
    "shards/shards.json": batfm.verify,
    "export/model.safetensors": batfm.load,
    "export/batfm.json": batfm.load,
    "scorer/scorer.json": lambda folder: Scorer.read(folder / "scorer.json"),
}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_zeroed_bytes_are_noticed(stored, tmp_path, name, share):
    folder = shutil.copytree(stored / Path(name).parts[0], tmp_path / Path(name).parts[0])
    READERS[name](folder)
    zeroed(tmp_path / name, share)
    with pytest.raises(batfm.BatfmError, match=Path(name).name):
        READERS[name](folder)


@pytest.mark.parametrize("name", [name for name in READERS if name.endswith(".json")])
def test_one_changed_digit_is_noticed_and_a_new_layout_is_not(stored, tmp_path, name):
    folder = shutil.copytree(stored / Path(name).parts[0], tmp_path / Path(name).parts[0])
    text = json.dumps(json.loads((tmp_path / name).read_text()), sort_keys=True)
    (tmp_path / name).write_text(text)
    READERS[name](folder)
    (tmp_path / name).write_text(re.sub(r"(\d\.\d)", r"\g<1>7", text, count=1))
    with pytest.raises(batfm.BatfmError, match="damaged"):
        READERS[name](folder)
    (tmp_path / name).write_text("[" * 5000 + "]" * 5000)
    with pytest.raises(batfm.BatfmError, match="damaged"):
        READERS[name](folder)


@pytest.mark.parametrize("cut", [0, 20, 150])
def test_a_cut_list_of_trained_recordings_from_before_checksums_is_named(tmp_path, cut):
    run = shutil.copytree(Path(__file__).parent / "released" / "0.3.0" / "moco", tmp_path / "run")
    os.truncate(run / "trained_on.npy", cut)
    with pytest.raises(batfm.BatfmError, match=r"trained_on\.npy: damaged"):
        batfm.load(run)


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [(b"MYLU", b"MYLE", -1), (b"MYLU", b"MYLE", 1), (b"a.wav", b"b.wav", -1)],
)
def test_an_altered_label_in_a_workspace_is_noticed(tmp_path, old, new, count):
    store = Store(tmp_path)
    store.vet(store.add([(entry("/night/a.wav"), None)])[0], ["MYLU"], "")
    store.path.write_bytes(store.path.read_bytes().replace(old, new, count))
    with pytest.raises(batfm.BatfmError, match=r"labels\.sqlite: damaged"):
        batfm.vetted_labels(tmp_path, tmp_path / "vetted.jsonl")
