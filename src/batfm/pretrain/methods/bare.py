"""A method's step with no Trainer around it, for `doctor` and the benchmarks to time."""

from batfm.pretrain.data.pairs import Batch
from batfm.pretrain.methods.method import Method
from batfm.pretrain.optimizer import build_optimizer


class BareStep:
    """The method must be attached to its data, and on its device."""

    def __init__(self, method: Method) -> None:
        self._method, self._steps = method.train(), 0
        self._optimizer = build_optimizer(method, method.optimizer_config)

    def __call__(self, batch: Batch) -> None:
        if not self._steps:
            self._method.before_first_step(batch)
        self._method.update_teacher()
        self._optimizer.zero_grad()
        self._method.batch_loss(batch).backward()
        self._optimizer.step()
        self._steps += 1
