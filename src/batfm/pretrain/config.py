"""The settings of a training run, and which of them a rerun may change."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from batfm.config.class_paths import Arguments, ClassSpecs, is_class_path
from batfm.config.files import Layer, merge_overrides, read_layers
from batfm.config.sections import FullPath, Section, build, flatten
from batfm.errors import BatfmError
from batfm.models.encoder import ModelConfig
from batfm.models.hardware import Accelerator, Precision
from batfm.pretrain.callbacks.probe import ProbeConfig
from batfm.pretrain.data.config import AugmentConfig, DataConfig
from batfm.pretrain.methods.autoencoder import Autoencoder, AutoencoderConfig
from batfm.pretrain.methods.data2vec import NEEDS_TOKENS, Data2Vec, Data2VecConfig
from batfm.pretrain.methods.dino import DINO, DINOConfig
from batfm.pretrain.methods.method import Method
from batfm.pretrain.methods.moco import MoCo, MoCoConfig
from batfm.pretrain.methods.simclr import SimCLR, SimCLRConfig
from batfm.pretrain.methods.vicreg import VICReg, VICRegConfig
from batfm.pretrain.optimizer import OptimizerConfig
from batfm.pretrain.slurm_config import SlurmConfig
from batfm.progress import say
from batfm.runs.folder import Run
from batfm.runs.migrations import migrated_settings
from batfm.storage.atomic import PathLike

METHODS: dict[str, type[Method]] = {
    "moco": MoCo,
    "simclr": SimCLR,
    "dino": DINO,
    "vicreg": VICReg,
    "data2vec": Data2Vec,
    "autoencoder": Autoencoder,
}
_LIMITS = ("trainer.max_steps", "trainer.max_epochs")
_MAY_CHANGE = {
    *_LIMITS,
    "out",
    "trainer.devices",
    "trainer.accelerator",
    "trainer.threads",
    "trainer.strategy",
    "trainer.callbacks",
    "trainer.loggers",
    "trainer.compile",
    "trainer.cuda_graphs",
    "probe.patience",
    "probe.baselines",
    "data.workers",
    "data.cache",
    "data.copy_to_cache",
}


class TrainerConfig(Section):
    max_epochs: PositiveInt | None = None
    """Setting one limit drops the other where it was inherited. With both, the first reached."""
    max_steps: PositiveInt | None = None
    """See `trainer.max_epochs`."""
    accelerator: Accelerator = "auto"
    """`auto` takes a GPU if there is one."""
    devices: Annotated[int, Field(ge=1, le=256)] = 1
    """GPUs, or CPU processes, a machine. `srun` and `torchrun` set their own number."""
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    """For one rank on a CPU. By default, the cores that other programs are leaving free."""
    strategy: Literal["auto", "ddp", "ddp_find_unused_parameters_true", "fsdp"] = "auto"
    """`ddp`, `ddp_find_unused_parameters_true` or `fsdp`. `auto` is `ddp` on several devices."""
    precision: Precision = "auto"
    """`auto` is bf16 where the hardware has it, else fp32. `fp16` suits GPUs without bf16."""
    gradient_clip_val: PositiveFloat | None = None
    """The largest norm of the gradient."""
    accumulate_grad_batches: PositiveInt = 1
    """Batches whose gradients make one step."""
    callbacks: ClassSpecs = ()
    """More Lightning callbacks, as a list of `{class_path, init_args}`."""
    loggers: ClassSpecs = ()
    """More Lightning loggers, in the same form."""
    compile: bool | None = None
    """Use `torch.compile`. By default on a GPU, when 10,000 steps or more remain to repay it."""
    cuda_graphs: bool = True
    """Replay each step on a GPU as CUDA graphs."""
    checkpoint_every_steps: PositiveInt = 200
    """The last step is saved too."""
    log_every_steps: PositiveInt = 10
    """The first and last steps are logged too."""
    val_every_epochs: PositiveInt = 1
    """How often to compute the loss on `data.val_shards`."""


class TrainConfig(Section):
    out: FullPath
    """The run folder. By default `runs/` and the config's name."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Fixes the first weights, the sample order and the views."""
    method: str = "moco"
    """One that has a section of its name below, or the class path of a `batfm.Method`."""
    method_args: Arguments = Field(default_factory=dict)
    """The arguments of a method that a class path names."""
    data: DataConfig = DataConfig()
    model: ModelConfig = ModelConfig()
    augment: AugmentConfig = AugmentConfig()
    moco: MoCoConfig = MoCoConfig()
    simclr: SimCLRConfig = SimCLRConfig()
    dino: DINOConfig = DINOConfig()
    vicreg: VICRegConfig = VICRegConfig()
    data2vec: Data2VecConfig = Data2VecConfig()
    autoencoder: AutoencoderConfig = AutoencoderConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    probe: ProbeConfig = ProbeConfig()
    trainer: TrainerConfig = TrainerConfig()
    slurm: SlurmConfig = SlurmConfig()

    @field_validator("method")
    @classmethod
    def _is_a_method(cls, name: str) -> str:
        if name not in METHODS and not is_class_path(name):
            raise ValueError(f"must be {', '.join(METHODS)} or a class path")
        return name

    @model_validator(mode="after")
    def _has_tokens_to_mask(self) -> Self:
        if self.method == "data2vec" and not self.model.vit_patch:
            raise ValueError(NEEDS_TOKENS)
        return self

    def total_steps(self, steps_per_epoch: int) -> int:
        epochs, steps = self.trainer.max_epochs, self.trainer.max_steps
        limits = [limit for limit in (steps, epochs and epochs * steps_per_epoch) if limit]
        if not limits:
            raise BatfmError("set trainer.max_epochs or trainer.max_steps")
        return min(limits)


def load_config(
    config: PathLike, *overrides: str | Mapping[str, Any], without: Iterable[str] = ()
) -> TrainConfig:
    """Where `out` is a started run, its own stored settings fill the keys that are not given."""
    given: dict[str, Any] = {"out": Path("runs", Path(config).stem)}
    for layer in (*map(_settings_of, read_layers(config)), merge_overrides(overrides)):
        if any(layer.get(limit) is not None for limit in _LIMITS):
            given |= dict.fromkeys(_LIMITS)
        given |= layer
    given = {key: value for key, value in given.items() if key not in without}
    run = Run(build(TrainConfig, {"out": given["out"]}).out)
    if not (run.checkpoint.exists() and run.facts.exists()):
        return build(TrainConfig, given)
    inherited = {
        key: value
        for key, value in flatten(run.read_facts()["config"]).items()
        if key not in given and (key in _LIMITS or not _may_change(key))
        if not _runs_code(key, value)
    }
    defaults = _defaults()
    if own := [f"{key}={value}" for key, value in inherited.items() if value != defaults[key]]:
        say(f"{run.folder} keeps the settings that it began with: {', '.join(own)}")
    return build(TrainConfig, inherited | given)


def _settings_of(layer: Layer) -> dict[str, Any]:
    """A run's own `config.yaml` means the folder that it lies in, wherever that was moved to."""
    run = Run(layer.path.parent)
    if layer.path == run.config and run.facts.exists():
        return migrated_settings(layer.settings) | {"out": run.folder}
    return layer.settings


def _defaults() -> dict[str, Any]:
    return flatten(TrainConfig(out=Path()).model_dump(mode="json"))


def _runs_code(key: str, value: Any) -> bool:
    """A run may be someone else's copy, so such a setting must come from the user each time."""
    return key == "augment.extra" or (key.endswith(("method", "backbone")) and is_class_path(value))


def _may_change(key: str) -> bool:
    return key in _MAY_CHANGE or key.startswith("slurm.")


def _has_moved(before: str | None, now: str | None) -> bool:
    return bool(before and now and not os.path.exists(before))


def check_same_run(config: TrainConfig, stored: dict[str, Any], about: dict[str, Any]) -> None:
    """Compare two of `RunData.about`. Shards are compared by content, so they may move."""
    before = _defaults() | flatten(stored["config"])  # a later release's new keys change nothing
    now, digests = flatten(about["config"]), about["shards"]
    changes = [
        f"{key} ({before[key]} → {now[key]})"
        for key in before
        if not _may_change(key) and key not in digests and before[key] != now[key]
        if not (key == "probe.manifest" and _has_moved(before[key], now[key]))
    ]
    changes += [f"{key} (other shards)" for key in digests if stored["shards"][key] != digests[key]]
    if changes:
        raise BatfmError(
            f"{config.out} is a started run, and these settings differ from it: "
            f"{', '.join(changes)}. Restore them, or set out= to a new folder"
        )
    if about["total_steps"] < stored["total_steps"]:
        raise BatfmError(
            f"{config.out} was started with a limit of {stored['total_steps']} steps; "
            "trainer.max_steps and trainer.max_epochs may only rise"
        )
