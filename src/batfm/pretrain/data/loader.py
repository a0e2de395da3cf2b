"""Make a run's batches ahead of time, in worker processes where that helps."""

from collections.abc import Generator
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from batfm.allocator import keep_freed_memory
from batfm.errors import BatfmError
from batfm.pretrain.data.pairs import Batch, Pairs
from batfm.pretrain.engine.interruption import ignore_first_sigterm

_GPU_WORKERS = 6


class _Ring(Dataset[Exception | None]):
    """Workers fill slots of shared memory in turn. Fresh memory would double a batch's cost."""

    def __init__(self, pairs: Pairs, slots: int) -> None:
        self._pairs = pairs
        self._tensors = [x.new_empty(slots, *x.shape).share_memory_() for x in pairs.blank()]

    def slot(self, step: int) -> Batch:
        return Batch(*(tensor[step % len(tensor)] for tensor in self._tensors))

    def __getitem__(self, step: int) -> Exception | None:
        try:
            for slot, tensor in zip(self.slot(step), self._pairs.batch(step), strict=True):
                slot.copy_(tensor)
        except (BatfmError, OSError) as error:
            return error  # raised in a worker, it would arrive wrapped in a traceback
        return None


def useful_workers(pairs: Pairs, most: int) -> int:
    """Each worker that streams from S3 fetches the whole window, so one is best."""
    streams = pairs.mixture.is_remote and not pairs.mixture.is_sparse
    return min(most, 1) if streams and pairs.views.policy.backend == "torch" else most


def load_batches(
    pairs: Pairs, steps: range, workers: int | None, device: torch.device, cores: int
) -> Generator[Batch, None, None]:
    """On the host; pinned, if they are for a GPU."""
    on_gpu, is_remote = device.type == "cuda", pairs.mixture.is_remote
    if workers is None:  # on a CPU, reading a disk is too cheap to be worth a process
        wanted = cores - 1 if pairs.views.policy.backend == "imgaug" else _GPU_WORKERS
        workers = wanted if on_gpu else int(is_remote)
    if not (workers := useful_workers(pairs, min(workers, cores))):
        for batch in map(pairs.batch, steps):
            yield Batch(*(tensor.pin_memory() for tensor in batch)) if on_gpu else batch
        return
    pairs.forget_files()  # forked workers must not share their positions
    ahead = 16 if is_remote and workers == 1 else 2  # enough to span a window's fetch
    ring = _Ring(pairs, workers * ahead + 2)
    loader = DataLoader(
        ring,
        batch_size=None,
        sampler=steps,
        collate_fn=_unchanged,
        num_workers=workers,
        worker_init_fn=_start_worker,
        prefetch_factor=ahead,
        generator=torch.Generator(),  # else starting a loader draws from the global one
    )
    errors = iter(loader)
    try:
        for step in steps:
            if error := next(errors):
                raise error
            yield Batch(*(x.pin_memory() if on_gpu else x.clone() for x in ring.slot(step)))
    finally:
        del errors  # ends the workers; Python 3.12.3 keeps a closed generator's variables


def _start_worker(worker: int) -> None:
    ignore_first_sigterm()
    keep_freed_memory()


def _unchanged(item: Any) -> Any:
    return item
