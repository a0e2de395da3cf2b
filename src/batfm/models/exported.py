"""The folder that `export` writes, here or on the Hugging Face Hub. See docs/formats.md."""

from hashlib import sha256
from pathlib import Path
from typing import Any

from safetensors.torch import load as load_tensors
from torch import Tensor

from batfm.errors import BatfmError
from batfm.storage.versioned import read_versioned

EXPORT_VERSION = 1
SUMMARY_NAME, WEIGHTS_NAME = "batfm.json", "model.safetensors"
HUB = "hf:"


def read_export(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The summary, and the backbone's weights."""
    summary = read_versioned(folder / SUMMARY_NAME, EXPORT_VERSION)
    weights = (folder / WEIGHTS_NAME).read_bytes()
    if not {"model", "grid"} <= summary.keys():
        raise BatfmError(f"{folder / SUMMARY_NAME}: damaged, or not written by batfm")
    if sha256(weights).hexdigest() != summary.get("weights_sha256"):
        raise BatfmError(f"{folder / WEIGHTS_NAME}: not the weights that {SUMMARY_NAME} describes")
    return summary, load_tensors(weights)


def download(name: str) -> Path:
    """`hf:OWNER/NAME`, or `hf:OWNER/NAME@REVISION`. Only the two files that batfm reads."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.removeprefix(HUB).partition("@")
    try:
        folder = Path(hf_hub_download(repository, SUMMARY_NAME, revision=revision or None)).parent
        hf_hub_download(repository, WEIGHTS_NAME, revision=folder.name)  # of the same commit
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise BatfmError(f"{name}: cannot get a batfm export from the hub ({cause})") from None
    return folder
