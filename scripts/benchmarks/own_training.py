"""One real run of `batfm.train`, and then the same step with no Trainer, on a resident batch.

Arguments: the timed steps, a preset, and settings. Prints JSON: pairs a second from shards and
from that batch and, on a GPU, the share of a step that the views take. On a CPU the batch is
finished views, which leaves the bare model step.
"""

import json
import sys
import time
from collections.abc import Callable

import torch

import batfm
from batfm.models.hardware import pick_device
from batfm.pretrain.config import load_config
from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.engine.graphs import Graphs
from batfm.pretrain.methods.bare import BareStep
from batfm.pretrain.preflight import open_data
from batfm.pretrain.train import build_module

STEPS = int(sys.argv[1])


def seconds_each(work: Callable[[], object]) -> float:
    for _ in range(2):  # the first round warms up
        started = time.perf_counter()
        for _ in range(STEPS):
            work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    return (time.perf_counter() - started) / STEPS


def main() -> None:
    limits = {"max_steps": 2 * STEPS, "log_every_steps": STEPS, "checkpoint_every_steps": 2 * STEPS}
    fed = batfm.train(*sys.argv[2:], {"trainer": limits}).read_metrics()[-1]
    settings = load_config(*sys.argv[2:], {"trainer": limits})
    data, device = open_data(settings, 1), pick_device(settings.trainer.accelerator)
    module, batch = build_module(settings, data).to(device), data.module.pairs.batch(0).to(device)
    module.use_precision(settings.trainer.precision)
    batfm.Accelerate(settings.trainer.compile, settings.trainer.cuda_graphs).apply(module, STEPS)
    graphs, size = Graphs(enabled=device.type == "cuda"), settings.data.batch_size

    def views(*tensors: torch.Tensor) -> object:
        return module.views(Batch(*tensors))

    views_s = seconds_each(lambda: (graphs.next_step(), graphs.run(views, *batch)))
    if device.type == "cpu":
        batch = Batch(*module.views(batch), *batch[2:])
    step = BareStep(module)
    rates = {"fed": fed["samples_per_s"], "resident": size / seconds_each(lambda: step(batch))}
    shares = {"waiting": fed["data_wait_share"], "views": views_s * rates["fed"] / size}
    print(json.dumps(rates | shares))


if __name__ == "__main__":
    main()
