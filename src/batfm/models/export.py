"""`export`: an encoder in forms that other programs read."""

import json
import logging
import warnings
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from jinja2 import Environment, PackageLoader, StrictUndefined
from safetensors.torch import save

from batfm.errors import BatfmError
from batfm.models.encoder import Encoder
from batfm.models.exported import EXPORT_VERSION, SUMMARY_NAME, WEIGHTS_NAME
from batfm.models.loading import Model, load
from batfm.runs.folder import Run
from batfm.spectrogram.grid import SIZE
from batfm.storage.atomic import PathLike, atomic_write, local
from batfm.storage.outputs import Outputs
from batfm.storage.versioned import write_versioned

_OTHER_NAMES = ("model.onnx", "config.json", "grid.json")


def export(model: Model, out: PathLike) -> Path:
    """Write safetensors, ONNX, the grid and a model card. No path or file name goes into them.

    Args:
        model: An `Encoder`, a run folder, a checkpoint, an exported folder, `hf:OWNER/NAME`,
            `random:BACKBONE` or `imagenet:BACKBONE`.
        out: The folder to write. A card there that you have edited is kept.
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
    summary = {
        "format_version": EXPORT_VERSION,
        "batfm_version": version("batfm"),
        "model": encoder.config.model_dump(exclude={"init"}),
        "grid": encoder.grid and encoder.grid.model_dump(),
        "dimensions": encoder.dimensions,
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
        card.name: _card(encoder, shape, is_timm).encode(),
    }
    with outputs.writing():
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


def _card(encoder: Encoder, shape: tuple[int, ...], is_timm: bool) -> str:
    origin, facts, probe = encoder.origin, None, None
    if origin and (run := Run(origin.checkpoint.absolute().parents[1])).facts.exists():
        facts = run.read_facts()
        probe = next((log for log in run.read_probes() if log["step"] == origin.step), None)
    pages = Environment(
        loader=PackageLoader("batfm.models", "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return pages.get_template("card.md").render(
        encoder=encoder, shape=shape, is_timm=is_timm, facts=facts, probe=probe
    )
