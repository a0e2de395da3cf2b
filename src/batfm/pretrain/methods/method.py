"""What the pretraining methods share: an encoder, any EMA teacher, and Lightning's hooks."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from lightning import LightningModule, Trainer
from pydantic import Field
from torch import Tensor, nn

from batfm.config.class_paths import is_class_path
from batfm.config.sections import Section, validate
from batfm.errors import BatfmError
from batfm.models.encoder import Encoder, ModelConfig
from batfm.models.initial import initial_encoder
from batfm.models.loading import baseline
from batfm.pretrain.data.module import ShardDataModule
from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.engine.fsdp import shard, whole
from batfm.pretrain.engine.graphs import Graphs
from batfm.pretrain.optimizer import (
    OptimizerConfig,
    build_optimizer,
    learning_rate,
    set_learning_rate,
)
from batfm.runs.migrations import RUN_VERSION
from batfm.spectrogram.grid import SIZE, parse_grid

# `loss`, `queries` (a vector a sample, for `Health`), and any other scalars to log.
Metrics = dict[str, Tensor]
HeadWidth = Annotated[int, Field(ge=1, le=16_384)]
EPOCH_LOSS = "loss_epoch"
_PRECISIONS = {"32-true": "fp32", "bf16-mixed": "bf16", "16-mixed": "fp16"}


class Method(LightningModule):
    """A way to train an encoder without labels, in any Trainer, on a `ShardDataModule`.

    A subclass adds its heads in `build`, and gives its loss in `loss_and_metrics`.

    Args:
        model: A backbone's name or class path, or a mapping of the keys of the `model` section.
        optimizer: A mapping of the keys of the `optimizer` section.
        settings: The keys of the method's own section, which its `Config` lists.
    """

    Config: ClassVar[type[Section]] = Section
    compiled: ClassVar[tuple[str, ...]] = ("loss_and_metrics",)  # the functions that run a network
    # Whether CUDA graphs may replay it, as no value on the host changes its work. Not inherited.
    is_replayable: ClassVar[bool] = False
    momentum = 0.0  # the share of itself that a teacher keeps each step
    config: Any

    def __init__(
        self,
        model: str | ModelConfig | Mapping[str, Any] = "resnet18",
        *,
        optimizer: OptimizerConfig | Mapping[str, Any] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        model = validate(
            ModelConfig, {"backbone": model} if isinstance(model, str) else dict(model)
        )
        self.config = validate(self.Config, settings)
        self.optimizer_config = validate(OptimizerConfig, dict(optimizer or {}))
        self.encoder = initial_encoder(model)
        self.pretrained_on = self.encoder.trained_on  # the recordings that `model.init` saw
        _freeze_unused(self.encoder)
        self.latest: Metrics = {}  # of the last batch, still on the device
        self.graphs = Graphs(enabled=False)
        self.replayed_loss: Callable[..., Metrics] | None = None
        self.build()
        stored = {"optimizer": self.optimizer_config.model_dump(), **self.config.model_dump()}
        if not is_class_path(model.backbone):  # which only the user may name again
            stored["model"] = model.model_dump() | {"init": "random"}
        self.save_hyperparameters(stored)

    # What a method defines

    def build(self) -> None:
        """Add heads, teachers and losses. `self.encoder` and `self.config` are there."""

    def prepare(self, batch: Batch) -> tuple[Tensor, ...]:
        """What `loss_and_metrics` is given, made with no gradient. By default, the two views."""
        return self.views(batch)

    def loss_and_metrics(self, *prepared: Tensor) -> Metrics:
        raise NotImplementedError

    def ema_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        """Each part of the teacher, with the part of the student whose moving average it is."""
        return []

    def with_other_ranks(self, *prepared: Tensor) -> tuple[Tensor, ...]:
        """Add whatever the loss needs from the other ranks' batches."""
        return prepared

    def before_first_step(self, batch: Batch) -> None:
        """For what must start from real data."""

    # What a method can use

    def forward(self, views: Tensor) -> Tensor:
        """Their embeddings."""
        return self.project(views, self.encoder)

    def project(self, views: Tensor, *networks: nn.Module) -> Tensor:
        """Through each network in turn, at the Trainer's precision. The result is float32."""
        with self.encoder.autocast():
            for network in networks:
                views = network(views)
        return views.float()

    def project_together(self, views: Sequence[Tensor], *networks: nn.Module) -> tuple[Tensor, ...]:
        """As one batch, which is faster than a pass for each."""
        return self.project(torch.cat(list(views)), *networks).chunk(len(views))

    @torch.no_grad()
    def calibrate_teacher(self, batch: Batch, *student: nn.Module) -> None:
        """Start BatchNorm's statistics from real views, or its first outputs would be all alike."""
        layers = [m for m in self.modules() if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
        momenta = [layer.momentum for layer in layers]
        for layer in layers:
            layer.momentum = 1.0
        self._seed_draws(6)  # so that stochastic depth is the same on every rank
        self.project(self.gathered(self.views.view(batch, 1)), *student)
        for layer, momentum in zip(layers, momenta, strict=True):
            layer.momentum = momentum
        for pair in self.ema_pairs():
            for ours, theirs in zip(*map(statistics, pair), strict=True):
                ours.copy_(theirs)

    def gathered(self, tensor: Tensor) -> Tensor:
        """Every rank's rows, in the order of the global batch, with no gradient."""
        if self._world_size == 1:
            return tensor
        parts = [torch.empty_like(tensor) for _ in range(self._world_size)]
        torch.distributed.all_gather(parts, tensor.detach().contiguous())
        return torch.cat(parts)

    # The step

    def attach(self, data: ShardDataModule) -> None:
        self.views, self._seed = data.views, data.seed
        self._world_size = data.pairs.world_size
        for module in self.modules():
            if isinstance(module, Encoder):
                module.use_grid(data.pairs.mixture.grid)
        parts = data.pairs.mixture.identities()
        if self.pretrained_on is not None and len(self.pretrained_on):
            parts.insert(0, self.pretrained_on)
        self.encoder.trained_on = np.vstack(parts) if len(parts) > 1 else parts[0]

    def use_precision(self, precision: str) -> None:
        for module in self.modules():
            if isinstance(module, Encoder):
                module.precision = precision

    @torch.no_grad()
    def update_teacher(self) -> None:
        for pair in self.ema_pairs():
            for tensors_of in (nn.Module.parameters, statistics):
                teacher, student = (list(tensors_of(part)) for part in pair)
                if teacher:
                    torch._foreach_lerp_(teacher, student, 1 - self.momentum)

    def batch_loss(self, batch: Batch) -> Tensor:
        """Nothing here waits for the device. The other metrics are left in `latest`."""
        with self._in_float32():
            self.graphs.next_step()
            prepared = self.with_other_ranks(*self.graphs.run(self._prepare, *batch))
            metrics = (self.replayed_loss or self.loss_and_metrics)(*prepared)
        self.latest = {name: value.detach() for name, value in metrics.items()}
        return metrics["loss"]

    def whole_encoder(self) -> Encoder:
        """The same on every rank, each of which must ask for it."""
        self._share_buffers()
        if not self.device_mesh:
            return self.encoder
        encoder = baseline(self.encoder.config.model_copy(update={"init": "random"}))
        encoder.load_state_dict({key: whole(x) for key, x in self.encoder.state_dict().items()})
        encoder.use_grid(self.trainer.datamodule.pairs.mixture.grid)  # type: ignore[attr-defined]
        encoder.precision, encoder.trained_on = self.encoder.precision, self.encoder.trained_on
        return encoder.to(self.device)

    # Lightning's hooks

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        if not isinstance(trainer.datamodule, ShardDataModule):
            raise BatfmError(f"{type(self).__name__} trains on a `batfm.ShardDataModule`")
        if trainer.precision not in _PRECISIONS:
            raise BatfmError(f"the Trainer's precision must be one of {', '.join(_PRECISIONS)}")
        self.attach(trainer.datamodule)
        self.use_precision(_PRECISIONS[trainer.precision])
        super().train()  # Lightning would warn of the teacher, which `on_train_start` sets right

    def configure_model(self) -> None:
        if self.device_mesh:
            entry_points = ("before_first_step", "batch_loss", "validation_step")
            shard(self, self.device_mesh["data_parallel"], entry_points)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        """A fused optimiser unscales within its step, too late for clipping or a true norm."""
        precision, clips = self.encoder.precision, self.trainer.gradient_clip_val
        fused = precision == "fp32" or (precision == "bf16" and not clips)
        return build_optimizer(self, self.optimizer_config, fused)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for teacher, _ in self.ema_pairs():
            teacher.eval()
        return self

    def on_train_start(self) -> None:
        if math.isinf(steps := self.trainer.estimated_stepping_batches) or steps < 0:
            raise BatfmError("the learning rate's schedule needs max_steps or max_epochs")
        self.total_steps = int(steps)
        self.train()

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        trainer: Any = self.trainer
        starts_step = batch_idx % trainer.accumulate_grad_batches == 0
        if starts_step and self.global_step == 0:
            self.before_first_step(batch)
        self._seed_draws(3, trainer.datamodule.feed.served - 1, self.global_rank + 1)
        if not starts_step:
            return
        if self.device_mesh:  # DDP does so by itself
            self._share_buffers()
        self.update_teacher()
        self.lr = learning_rate(self.optimizer_config, self.global_step, self.total_steps)
        set_learning_rate(trainer.optimizers[0], self.lr)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        loss = self.batch_loss(batch)
        for name, value in self.latest.items():
            if name != "queries":
                # Only a logged step pays for the mean over the ranks.
                if is_logged(self.trainer, self.global_step + 1):
                    value = self.gathered(value[None]).mean()
                self.log(name, value, prog_bar=name == "loss")
        self.log(EPOCH_LOSS, loss, on_step=False, on_epoch=True, batch_size=1, sync_dist=True)
        return loss

    def on_train_end(self) -> None:
        self._share_buffers()

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._seed_draws(5, batch_idx)
        with self._in_float32(), torch.compiler.set_stance("force_eager"):  # or it compiles again
            self.validate_batch(batch)

    def validate_batch(self, batch: Batch) -> None:
        """Log the mean of each metric. No training state may change."""
        for name, value in self.loss_and_metrics(*self.prepare(batch)).items():
            if name != "queries":
                self.log(f"val_{name}", value, batch_size=len(batch.first), sync_dist=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """With these, any Trainer's checkpoint is a model that `batfm.load` opens."""
        checkpoint["format_version"] = RUN_VERSION
        checkpoint["grid"] = self.encoder.grid and self.encoder.grid.model_dump()
        checkpoint.setdefault("config", {"model": self.encoder.config.model_dump(mode="json")})

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for module in self.modules():
            if isinstance(module, Encoder) and checkpoint.get("grid"):
                module.use_grid(parse_grid(checkpoint["grid"]))

    @torch.no_grad()
    def _prepare(self, *batch: Tensor) -> tuple[Tensor, ...]:
        return self.prepare(Batch(*batch))

    def _in_float32(self) -> torch.autocast:
        """Views and losses need it, whatever the Trainer's precision. `project` lowers it."""
        return torch.autocast(self.device.type, enabled=False, cache_enabled=False)

    def _seed_draws(self, *place: int) -> None:
        """Masks, dropout and extra augmentations draw from torch's global generators."""
        seed = int(np.random.SeedSequence([self._seed, *place]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.on_gpu:
            torch.cuda.default_generators[self.device.index].manual_seed(seed)

    def _share_buffers(self) -> None:
        """BatchNorm's statistics are the first rank's, as in DDP."""
        for buffer in statistics(self) if self._world_size > 1 else ():
            torch.distributed.broadcast(buffer, 0)


def is_logged(trainer: Trainer, step: int) -> bool:
    """Whether the loggers get the metrics of this step, counted from 1."""
    every: int = trainer.log_every_n_steps  # type: ignore[attr-defined]
    return bool(every) and step % every == 0


def statistics(module: nn.Module) -> list[Tensor]:
    """The running means and variances of its BatchNorm layers."""
    return [b for name, b in module.named_buffers() if name.endswith(("_mean", "_var"))]


def _freeze_unused(encoder: Encoder) -> None:
    """Some backbones keep part of a classifier, which DDP would wait for in vain."""
    with torch.enable_grad():
        used, nodes = set(), [encoder(torch.zeros(1, 1, SIZE, SIZE)).grad_fn]
    while nodes:
        if (node := nodes.pop()) is not None and node not in used:
            used.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    weights = {id(node.variable) for node in used if hasattr(node, "variable")}
    for parameter in encoder.parameters():
        parameter.requires_grad_(id(parameter) in weights)
