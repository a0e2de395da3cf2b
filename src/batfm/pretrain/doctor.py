"""`doctor`: time each stage of a step alone, and say what limits the run."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil
import torch

from batfm.allocator import keep_freed_memory
from batfm.models.hardware import pick_device
from batfm.parallel import cores
from batfm.pretrain.callbacks.accelerate import Accelerate
from batfm.pretrain.config import TrainerConfig, load_config
from batfm.pretrain.data.loader import useful_workers
from batfm.pretrain.data.pairs import Batch, Pairs
from batfm.pretrain.engine.graphs import WARM_UP_STEPS
from batfm.pretrain.methods.bare import BareStep
from batfm.pretrain.methods.method import Method
from batfm.pretrain.methods.moco import MoCo
from batfm.pretrain.preflight import open_data
from batfm.pretrain.train import build_module
from batfm.progress import say
from batfm.storage.atomic import PathLike

_STAGE_S = 3.0
_MODEL_S = 35.0
_MEMORY_SHARE = 0.8
_PEAK_OVER_SAVED = 1.5  # a step's peak memory, against the activations that autograd keeps


@dataclass(frozen=True)
class Diagnosis:
    """Rates are pairs a second on one device. A CPU has no transfer stage."""

    device: str
    rates: dict[str, float]
    model_rates: dict[int, float]  # by batch size a device
    bottleneck: str
    batch_size: int  # global, to use
    workers: int
    ranks: int
    total_steps: int
    hours: float

    def __str__(self) -> str:
        tried = ", ".join(f"{size}: {rate:,.0f}" for size, rate in self.model_rates.items())
        return "\n".join(
            [
                f"Pairs a second on one {self.device}, each stage alone:",
                *(f"  {stage:<24}{rate:>12,.0f}" for stage, rate in self.rates.items()),
                f"Model step by batch size a device: {tried}",
                f"Bottleneck: {self.bottleneck}",
                f"Use: data.batch_size={self.batch_size} data.workers={self.workers}",
                f"As configured, {self.total_steps:,} steps take about {self.hours:.2f} hours on "
                f"{self.ranks} such device(s), without compiling, probes or communication.",
            ]
        )


def doctor(config: PathLike, *overrides: str | Mapping[str, Any]) -> Diagnosis:
    """Time each stage of a step, name the bottleneck, and foresee the run's hours.

    Run it on the kind of machine that will train. It writes nothing to the run folder.

    Args:
        config: A YAML file, or the name of a preset such as `laptop`.
        overrides: Each `"key=value"`, or a mapping of such keys to values.
    """
    settings = load_config(config, *overrides)
    ranks = settings.trainer.devices * settings.slurm.nodes
    data, device = open_data(settings, ranks), pick_device(settings.trainer.accelerator)
    pairs, on_gpu = data.module.pairs, device.type == "cuda"
    pairs.world_size = ranks
    configured = pairs.batch_size // ranks
    if not on_gpu:
        keep_freed_memory()

    say("Timing reading, transfer and augmentation")
    steps = itertools.count(pairs.batches_per_epoch)  # the second epoch, where no run has just read
    reading = _rate(lambda: pairs.patches(next(steps)), configured, device)
    rates = {"reading (one worker)": reading}
    batch = pairs.patches(0)
    if on_gpu:
        pinned = Batch(*(tensor.pin_memory() for tensor in batch))
        rates["transfer"] = _rate(lambda: pinned.to(device), configured, device)
    in_workers = settings.augment.backend == "imgaug"
    on_device = batch.to(device)
    augment = (
        partial(pairs.views, *batch[:2]) if in_workers else partial(data.module.views, on_device)
    )
    augmentation = _rate(augment, configured, device)
    rates["augmentation"] = augmentation

    say("Timing the model step")
    pairs.world_size, total_steps = 1, settings.total_steps(data.steps_per_epoch)
    module = build_module(settings, data).to(device)
    module.use_precision(settings.trainer.precision)
    model_rates = dict(_model_rates(module, pairs, batch, configured, settings.trainer, device))
    nearest = min(model_rates, key=lambda size: abs(math.log(size / configured)))
    model = rates["model step"] = model_rates[nearest]

    a_worker = 1 / (1 / reading + in_workers / augmentation)
    on_main = 1 / (
        1 / model + (not in_workers) / augmentation + 1 / rates.get("transfer", math.inf)
    )
    most = useful_workers(pairs, max(cores() // settings.trainer.devices - 1, 1))
    workers = min(math.ceil(1.5 * on_main / a_worker), most) if on_gpu else 0
    overall = min(on_main, workers * a_worker) if workers else 1 / (1 / on_main + 1 / a_worker)
    if not on_gpu:  # a machine's ranks share the cores that were just timed together
        overall /= settings.trainer.devices
    shared = {"reading (one worker)", "augmentation"} if in_workers else {"reading (one worker)"}
    bottleneck = min(rates, key=lambda s: rates[s] * (max(workers, 1) if s in shared else 1))

    # A batch size is part of the recipe, so only a clear gain, or lack of memory, changes it.
    best = max(model_rates, key=lambda size: model_rates[size] * (1.15 if size == nearest else 1))
    keeps = best == nearest and configured <= _largest_batch(module, batch, device)
    return Diagnosis(
        device=torch.cuda.get_device_name(device) if on_gpu else f"CPU of {cores()} cores",
        rates=rates,
        model_rates=model_rates,
        bottleneck=bottleneck.split(" (")[0],
        batch_size=(configured if keeps else best) * ranks,
        workers=workers,
        ranks=ranks,
        total_steps=total_steps,
        hours=total_steps * settings.trainer.accumulate_grad_batches * configured / overall / 3600,
    )


def _rate(work: Callable[[], object], pairs: int, device: torch.device) -> float:
    def finish() -> None:
        work()
        if device.type == "cuda":
            torch.cuda.synchronize()

    finish()
    started, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - started < _STAGE_S:
        finish()
        calls += 1
    return calls * pairs / (time.perf_counter() - started)


def _views(batch: Batch, size: int, device: torch.device) -> Batch:
    """Patches shaped as finished views, so that a step does no augmentation."""
    rows = torch.arange(size) % len(batch.first)
    return Batch(batch.first[rows, None], batch.second[rows, None], rows, rows).to(device)


def _largest_batch(module: Method, batch: Batch, device: torch.device) -> int:
    """From the activations that two samples keep, since a CPU cannot try and fail safely."""
    kept: dict[int, int] = {}
    weights = {p.untyped_storage().data_ptr() for p in module.parameters()}

    def count(tensor: torch.Tensor) -> torch.Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weights and tensor.shape[:1] == (2,):
            kept[storage.data_ptr()] = storage.nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda t: t), module.encoder.autocast():
        module.encoder(_views(batch, 2, device).first)
    if device.type == "cuda":
        room = torch.cuda.mem_get_info(device)[1]
    else:
        room = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return int(_MEMORY_SHARE * room / (_PEAK_OVER_SAVED * sum(kept.values()) / 2))


def _model_rates(
    module: Method,
    pairs: Pairs,
    batch: Batch,
    configured: int,
    trainer: TrainerConfig,
    device: torch.device,
) -> Iterator[tuple[int, float]]:
    """From a quarter of the configured batch to twice it, while time and memory last."""
    bare_step = BareStep(module)
    deadline = time.monotonic() + _MODEL_S
    limit = min(
        _largest_batch(module, batch, device),
        len(module.queue.keys) if isinstance(module, MoCo) else pairs.mixture.samples,
    )
    sizes = {max(min(int(configured * share), limit), 2) for share in (0.25, 0.5, 1, 2)}
    if device.type == "cpu":
        sizes.add(min(*sizes, 16))  # a quick first rate, from which to foresee the others' time
    for size in sorted(sizes):
        Accelerate(False, trainer.cuda_graphs).apply(module, 0)
        step = partial(bare_step, _views(batch, size, device))
        for _ in range(WARM_UP_STEPS * (device.type == "cuda")):
            step()
        yield size, (rate := _rate(step, size, device))
        if time.monotonic() + 4 * size / rate + _STAGE_S > deadline:
            return
