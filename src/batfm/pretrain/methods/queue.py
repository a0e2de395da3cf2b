"""MoCo's queue of keys, and the contrastive loss against it.

Lightly's memory bank is not saved in checkpoints, drops keys when it wraps, reads its pointer on
the host every step, and cannot mask a recording's own keys.
"""

from typing import Any

import torch
from torch import Tensor, nn


class KeyQueue(nn.Module):
    keys: Tensor
    recordings: Tensor
    position: Tensor

    def __init__(self, size: int, dimensions: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(size, dimensions))
        self.register_buffer("recordings", torch.full((size,), -1))  # −1 marks an empty slot
        self.register_buffer("position", torch.tensor(0))
        self.register_load_state_dict_pre_hook(_take_stored_size)

    def push(self, keys: Tensor, recordings: Tensor) -> None:
        slots = (self.position + torch.arange(len(keys), device=keys.device)) % len(self.keys)
        self.keys.index_copy_(0, slots, keys)
        self.recordings.index_copy_(0, slots, recordings)
        self.position.add_(len(keys)).remainder_(len(self.keys))

    def contrast(
        self, queries: Tensor, positives: Tensor, recordings: Tensor, temperature: float
    ) -> tuple[Tensor, Tensor]:
        return contrast(queries, positives, recordings, self.keys, self.recordings, temperature)


def contrast(
    queries: Tensor,
    positives: Tensor,
    recordings: Tensor,
    keys: Tensor,
    key_recordings: Tensor,
    temperature: float,
) -> tuple[Tensor, Tensor]:
    """InfoNCE and top-1 for unit vectors. No key of a query's own recording is a negative."""
    positive = (queries * positives).sum(1, keepdim=True)  # (B, 1)
    excluded = (key_recordings == recordings[:, None]) | (key_recordings < 0)  # (B, keys)
    negative = (queries @ keys.T).masked_fill(excluded, -torch.inf)
    logits = torch.cat([positive, negative], dim=1) / temperature
    loss = (logits.logsumexp(1) - logits[:, 0]).mean()
    return loss, (positive[:, 0] > negative.amax(1)).float().mean().detach()


def _take_stored_size(queue: KeyQueue, stored: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The size depends on the data, which a module that is loaded by itself has not seen."""
    for name in ("keys", "recordings"):
        if (tensor := stored.get(prefix + name)) is not None:
            getattr(queue, name).resize_(tensor.shape)
