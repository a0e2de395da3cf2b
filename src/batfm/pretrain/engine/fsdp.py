"""FSDP: each rank holds a share of the weights, gradients and optimiser state."""

from collections.abc import Mapping
from typing import Any

from lightning.pytorch.strategies import ModelParallelStrategy
from torch import Tensor, nn
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard, register_fsdp_forward_method
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.optim import Optimizer

_SMALLEST_BLOCK = 100_000  # weights; fewer are not worth an exchange of their own


def shard(module: nn.Module, mesh: DeviceMesh, entry_points: tuple[str, ...]) -> None:
    """Each large block is whole only while it runs, and the rest while an entry point does."""
    for weight in module.parameters():
        weight.data = weight.data.contiguous()  # FSDP takes no channels-last weights
    for parent in reversed(list(module.modules())):
        for block in parent.children() if isinstance(parent, nn.Sequential) else ():
            own = (x for x in block.parameters() if not isinstance(x, DTensor))
            if sum(weight.numel() for weight in own) >= _SMALLEST_BLOCK:
                fully_shard(block, mesh=mesh)
    fully_shard(module, mesh=mesh, reshard_after_forward=True)
    for name in entry_points:
        register_fsdp_forward_method(module, name)


def whole(tensor: Any) -> Any:
    """Every rank must ask for a sharded tensor together."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


class FullyShardedStrategy(ModelParallelStrategy):
    """Lightning's FSDP2 strategy, with the checkpoints of any other, so that a run can switch."""

    @property
    def lightning_restore_optimizer(self) -> bool:
        return True

    def lightning_module_state_dict(self) -> dict[str, Any]:
        assert self.lightning_module
        return {key: whole(x).cpu() for key, x in self.lightning_module.state_dict().items()}

    def optimizer_state(self, optimizer: Optimizer) -> dict[str, Any]:
        stored = optimizer.state_dict()
        states = stored["state"].items()
        return stored | {"state": {n: {k: whole(x).cpu() for k, x in s.items()} for n, s in states}}

    def load_checkpoint(self, checkpoint_path: Any, *_: Any, **__: Any) -> dict[str, Any]:
        return self.checkpoint_io.load_checkpoint(checkpoint_path)

    def load_model_state_dict(self, checkpoint: Mapping[str, Any], strict: bool = True) -> None:
        assert self.lightning_module
        ours, stored = self.lightning_module.state_dict(), checkpoint["state_dict"].items()
        self.lightning_module.load_state_dict({k: _like(x, ours[k]) for k, x in stored}, strict)

    def load_optimizer_state_dict(self, checkpoint: Mapping[str, Any]) -> None:
        for optimizer, stored in zip(self.optimizers, checkpoint["optimizer_states"], strict=True):
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            states = {
                n: {key: x if key == "step" else _like(x, weights[n]) for key, x in state.items()}
                for n, state in stored["state"].items()
            }
            optimizer.load_state_dict(stored | {"state": states})


def _like(tensor: Tensor, model: Tensor) -> Tensor:
    if not isinstance(model, DTensor):
        return tensor
    return distribute_tensor(tensor.contiguous(), model.device_mesh, model.placements)
