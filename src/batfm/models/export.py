"""`export`: an encoder in forms that other programs read."""

import json
import logging
import warnings
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from batfm.errors import BatfmError
from batfm.models.card import card_text, revised_card
from batfm.models.encoder import Encoder
from batfm.models.exported import EXPORT_VERSION, SUMMARY_NAME, WEIGHTS_NAME
from batfm.models.loading import Model, load
from batfm.models.script import SCRIPT_NAMES, script_files
from batfm.progress import say
from batfm.spectrogram.grid import BATS, SIZE, Grid
from batfm.storage.atomic import PathLike, atomic_write, local, write_text
from batfm.storage.outputs import Outputs, move_aside
from batfm.storage.text import read_text
from batfm.storage.versioned import write_versioned

_OTHER_NAMES = ("model.onnx", "config.json", "grid.json", *SCRIPT_NAMES)


def export(model: Model, out: PathLike) -> Path:
    """Write safetensors, ONNX, the grid, a model card, and a script that embeds without batfm.

    No path or file name goes into them.

    Args:
        model: An `Encoder`, a run folder, a checkpoint, an exported folder, `hf:OWNER/NAME`,
            `random:BACKBONE` or `imagenet:BACKBONE`.
        out: The folder to write. A card there that you have edited is kept, but for what it says of
            other weights.
    """
    folder = local(out)
    outputs, card = Outputs.of_folder("export", folder), folder / "README.md"
    outputs.claim(*(folder / name for name in (SUMMARY_NAME, WEIGHTS_NAME, *_OTHER_NAMES)))
    if not outputs.has_written(card):  # people add their licence to ours, which stops nothing
        outputs.claim(card)
    encoder = load(model, accelerator="cpu").snapshot().cpu()
    state = encoder.backbone.state_dict()
    weights = save({key: w.contiguous() for key, w in state.items()}, {"format": "pt"})
    onnx = _onnx(encoder)
    summary: dict[str, Any] = {
        "format_version": EXPORT_VERSION,
        "batfm_version": version("batfm"),
        "model": encoder.config.model_dump(exclude={"init"}),
        "grid": encoder.grid and encoder.grid.model_dump(),
        "dimensions": encoder.dimensions,
        "model_id": encoder.model_id(),
        "weights_sha256": sha256(weights).hexdigest(),
        "onnx_sha256": sha256(onnx).hexdigest(),
    }
    shape = tuple(encoder.front_end(torch.zeros(1, 1, SIZE, SIZE)).shape[1:])
    is_timm = hasattr(encoder.backbone, "pretrained_cfg")
    contents = {
        WEIGHTS_NAME: weights,
        "model.onnx": onnx,
        "config.json": _json(_timm_config(encoder, shape) if is_timm else {}),
        "grid.json": _json(summary["grid"]),
    }
    if isinstance(grid := encoder.grid or BATS, Grid):
        contents |= script_files(grid, encoder.front_end)
    else:
        say("There is no embed.py: this model takes images of unknown scale, and never a WAV")
    text = card_text(encoder, summary, shape, is_timm)
    with outputs.writing():
        for path in (card, *(folder / name for name in SCRIPT_NAMES)):
            outputs.discard(path)
        outputs.publish(card)  # the old card goes first, so that a kill cannot leave it
        if card.is_file() and (revised := revised_card(read_text(card), text, summary["model_id"])):
            say(f"{card} gave the training or scores of other weights, so it is brought up to date")
            move_aside(card, after_suffix=True)
            write_text(card, revised)  # not as an output, since it holds the user's words
        else:
            contents[card.name] = text.encode()
        for name, content in contents.items():
            with atomic_write(outputs.stage(folder / name)) as file:
                file.write(content)
        write_versioned(outputs.stage(folder / SUMMARY_NAME), summary)
    return folder


def _json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


def _timm_config(encoder: Encoder, shape: tuple[int, ...]) -> dict[str, Any]:
    return {
        "architecture": encoder.config.backbone.split(".")[0],
        "num_classes": 0,
        "model_args": {"in_chans": 1, **encoder.config.backbone_arguments()},
        "pretrained_cfg": {"input_size": shape, "mean": [0], "std": [1], "num_classes": 0},
    }


def _onnx(encoder: Encoder) -> bytes:
    """The front end, the backbone and the pooling, for any batch size."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    try:
        logger.setLevel(logging.ERROR)
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                encoder.to(memory_format=torch.contiguous_format),
                (torch.zeros(2, 1, SIZE, SIZE),),
                input_names=["patches"],
                output_names=["embedding"],
                dynamic_shapes=[{0: "batch"}],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise BatfmError(f"{encoder.config.backbone} cannot be written as ONNX: {cause}") from None
    finally:
        logger.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():  # these hold the paths of source files
        node.metadata_props.clear()
    return program.model_proto.SerializeToString()
