"""One real run of `batfm.train`, whose second half repeats a batch that stays on the device.

Arguments: the timed steps, a preset, and settings. Prints JSON: pairs a second from shards and
from that batch and, on a GPU, the share of a step that the views take. On a CPU the batch is
finished views, which leaves the bare model step.
"""

import json
import sys
import time
from collections.abc import Iterator

import torch

import batfm
from batfm.pretrain import trainer
from batfm.pretrain.data.feed import Feed
from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.engine.graphs import Graphs
from batfm.pretrain.methods.method import Method

STEPS = int(sys.argv[1])
modules: list[Method] = []
figures = {}


class ThenResident(Feed):
    def __iter__(self) -> Iterator[Batch]:
        batches = super().__iter__()
        for _ in range(2 * STEPS):  # the first half warms up
            yield (batch := next(batches))
        if self.device.type == "cpu":
            batch = Batch(*modules[0].pairs.views_of(batch), *batch[2:])
        else:
            figures["views_s"] = views_s(batch)
        self._since = time.perf_counter()
        yield from [batch] * STEPS


def views_s(batch: Batch) -> float:
    def views(*tensors: torch.Tensor) -> object:
        return modules[0].pairs.views_of(Batch(*tensors))

    graphs = Graphs(enabled=True)
    for _ in range(2):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(50):
            graphs.next_step()
            with torch.no_grad():
                graphs.run(views, *batch)
    torch.cuda.synchronize()
    return (time.perf_counter() - started) / 50


def remember(module: Method, *arguments: object, accelerate: object = trainer.accelerate) -> None:
    modules.append(module)
    accelerate(module, *arguments)


if __name__ == "__main__":
    trainer.Feed, trainer.accelerate = ThenResident, remember
    limits = {"max_steps": 3 * STEPS, "log_every_steps": STEPS, "checkpoint_every_steps": 3 * STEPS}
    *_, fed, resident = batfm.train(*sys.argv[2:], {"trainer": limits}).read_metrics()
    step_s = modules[0].pairs.batch_size / fed["samples_per_s"]
    rates = {"fed": fed["samples_per_s"], "resident": resident["samples_per_s"]}
    shares = {"waiting": fed["data_wait_share"], "views": figures.get("views_s", 0) / step_s}
    print(json.dumps(rates | shares))
