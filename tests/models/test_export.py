import json
import shutil
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnxruntime
import pyarrow.parquet as pq
import pytest
import torch
from helpers import absolute_lines, cli

import batfm
from batfm.shards.reader import ShardReader

PLAIN_TIMM = """import sys, timm, torch
from safetensors.torch import load_file
by_folder = timm.create_model("local-dir:" + sys.argv[1], pretrained=True).eval()
by_hand = timm.create_model("test_resnet", in_chans=1, num_classes=0).eval()
by_hand.load_state_dict(load_file(sys.argv[1] + "/model.safetensors"))
x = torch.linspace(0, 8, 56 * 56).view(1, 1, 56, 56)
assert torch.equal(by_folder(x), by_hand(x)) and "batfm" not in sys.modules
print(by_hand(x)[0].tolist())"""


@pytest.fixture(scope="module")
def exported(run, tmp_path_factory):
    return batfm.export(run, tmp_path_factory.mktemp("export"))


def assert_onnx_agrees(folder, model, shards):
    patches = ShardReader(shards).read(np.arange(37))[:, None].astype(np.float32)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    with torch.no_grad():
        expected = batfm.load(model, accelerator="cpu")(torch.from_numpy(patches)).numpy()
    for count in (1, 37):
        (found,) = session.run(["embedding"], {"patches": patches[:count]})
        np.testing.assert_allclose(found, expected[:count], atol=1e-4 * abs(expected).max())


def test_onnx_and_safetensors_give_the_runs_outputs(run, exported, shards, survey):
    assert_onnx_agrees(exported, run, shards)
    np.testing.assert_array_equal(batfm.load(exported).embed(survey), batfm.load(run).embed(survey))
    assert json.loads((exported / "grid.json").read_text()) == batfm.Grid().model_dump()


def test_a_plain_torchvision_backbone_exports_too(shards, tmp_path):
    model = "random:shufflenet_v2_x0_5"
    assert_onnx_agrees(batfm.export(model, tmp_path), tmp_path, shards)


def test_the_weights_load_in_timm_without_batfm(run, exported):
    shown = subprocess.check_output([sys.executable, "-c", PLAIN_TIMM, exported])
    x = torch.linspace(0, 8, 56 * 56).view(1, 1, 56, 56)
    ours = batfm.load(run, accelerator="cpu").backbone(x)[0].tolist()
    assert json.loads(shown) == pytest.approx(ours, abs=1e-4)


def test_the_card_has_the_scores_and_no_file_has_a_path(run, exported, tmp_path_factory):
    card = (exported / "README.md").read_text()
    assert f"| This encoder | {run.read_probes()[-1]['balanced_accuracy']:.3f} |" in card
    for path in exported.iterdir():
        for secret in (tmp_path_factory.getbasetemp(), sys.prefix, batfm.__path__[0]):
            assert str(secret).encode() not in path.read_bytes(), path


def test_a_users_readme_is_safe_and_altered_weights_are_refused(run, exported, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(batfm.BatfmError, match=r"README\.md is in the way"):
        batfm.export(run, tmp_path)
    weights = shutil.copytree(exported, tmp_path / "copy") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    with pytest.raises(batfm.BatfmError, match="not the weights"):
        batfm.load(weights.parent)


def test_a_model_comes_from_a_hub(run, exported, survey, tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = exported / self.path.split("/")[-1]
            is_there = self.path.startswith("/lab/bats/resolve/") and path.is_file()
            content = path.read_bytes() if is_there else b""
            self.send_response(200 if is_there else 404)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    recording, out = absolute_lines(survey)[0]["path"], tmp_path / "e.parquet"
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.delenv("HF_HUB_OFFLINE")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        found = cli("embed", "hf:lab/bats", recording, "--out", out)
        missing = cli("embed", "hf:lab/cats", recording, "--out", out)
        server.shutdown()
    assert found.returncode == 0, found.stderr
    assert "Error: hf:lab/cats: cannot get" in missing.stderr
    vector = pq.read_table(out)["embedding"].to_pylist()
    np.testing.assert_array_equal(vector, batfm.load(run).embed(recording))
