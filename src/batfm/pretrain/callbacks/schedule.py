"""When a callback is due."""

from dataclasses import dataclass

from batfm.pretrain.methods.method import Method


@dataclass(frozen=True)
class Every:
    """Due every so many steps, and at the last."""

    steps: int

    def __call__(self, module: Method) -> bool:
        return module.step % self.steps == 0 or module.step == module.total_steps
