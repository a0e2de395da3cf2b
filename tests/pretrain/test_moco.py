import numpy as np
import pytest
import torch
from helpers import method_of
from hypothesis import given
from hypothesis import strategies as st
from lightly.loss import NTXentLoss
from torch.nn.functional import normalize
from torch.utils._python_dispatch import TorchDispatchMode

from batfm.pretrain.callbacks.accelerate import compile_step
from batfm.pretrain.methods.bare import BareStep
from batfm.pretrain.methods.queue import KeyQueue
from batfm.pretrain.optimizer import OptimizerConfig, learning_rate


def test_the_loss_is_lightlys_when_no_key_is_masked():
    torch.manual_seed(0)
    queries, keys = normalize(torch.randn(2, 8, 16), dim=2)
    theirs, queue = NTXentLoss(0.1, (32, 16)), KeyQueue(40, 16)
    queue.push(theirs.memory_bank.bank, torch.arange(100, 132))
    loss, _ = queue.contrast(queries, keys, torch.arange(8), 0.1)
    torch.testing.assert_close(loss, theirs(queries, keys))


def test_keys_of_the_same_recording_are_not_negatives():
    queue, key = KeyQueue(4, 2), torch.tensor([[1.0, 0.0]])
    queue.push(torch.cat([key, key, -key]), torch.tensor([7, 7, 8]))
    assert queue.contrast(key, key, torch.tensor([7]), 0.1)[0] < 1e-6
    assert queue.contrast(key, key, torch.tensor([9]), 0.1)[0] == pytest.approx(np.log(3))


@given(st.lists(st.integers(1, 7), min_size=1))
def test_the_queue_holds_the_latest_keys_across_a_wrap(sizes):
    queue = KeyQueue(7, 1)
    for ids in torch.arange(sum(sizes)).split(sizes):
        queue.push(ids[:, None].float(), ids)
    assert sorted(queue.recordings[queue.recordings >= 0]) == list(range(sum(sizes)))[-7:]


def test_a_key_does_not_depend_on_the_rest_of_its_batch(shards):
    keys = []
    for others in (lambda x: x, lambda x: 255 - x):
        torch.manual_seed(0)
        module, pairs = method_of("laptop", shards, "moco.momentum=0.5")
        (step := BareStep(module))(pairs.batch(0))
        batch = pairs.batch(1)
        second = torch.cat([batch.second[:1], others(batch.second[1:])])
        step(batch._replace(first=others(batch.first), second=second))
        keys.append(module.queue.keys[16:18].clone())
    assert torch.equal(keys[0][0], keys[1][0]) and not torch.allclose(keys[0][1], keys[1][1])


def test_a_step_never_reads_a_value_from_the_device(shards):
    (module, pairs), called = method_of("laptop", shards), []
    (step := BareStep(module))(pairs.batch(0))
    batch = pairs.batch(1)

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            called.append(str(function))
            return function(*args, **kwargs or {})

    with Recorder():
        step(batch)
    assert "aten.convolution_backward.default" in called
    assert not [name for name in called if "_local_scalar" in name or "nonzero" in name]


@pytest.mark.parametrize("preset", ["nabat", "laptop"])
def test_the_step_compiles_with_no_graph_break_and_learns_alike(shards, preset):
    torch.compiler.reset()
    losses = []
    for is_compiled in (False, True):
        torch.manual_seed(0)
        module, pairs = method_of(preset, shards, "data.batch_size=8")
        if is_compiled:
            compile_step(module, backend="aot_eager", fullgraph=True)
        step = BareStep(module)
        for number in range(3):
            step(pairs.batch(number))
        losses.append(float(module.latest["loss"]))
    assert losses[0] == pytest.approx(losses[1], abs=1e-3)


@pytest.mark.parametrize("world_size", [1, 2, 4])
def test_ranks_see_each_sample_once_an_epoch_and_partners_share_a_recording(shards, world_size):
    pairs, slices = method_of("laptop", shards)[1], []
    for step in range(pairs.batches_per_epoch, 2 * pairs.batches_per_epoch):
        for pairs.rank in range(world_size):
            pairs.world_size = world_size
            slices.append(pairs.samples_at(step))
    first, second = np.concatenate(slices, axis=1)
    assert len(set(first)) == len(first) == shards.samples // 16 * 16
    assert np.array_equal(*shards.index["recording"][[first, second]])
    assert 0.6 < np.mean(first != second) < 0.95


def test_one_patch_a_recording(shards):
    _, pairs = method_of("laptop", shards, "data.one_patch_a_recording=true")
    first, second = pairs.samples_at(0)
    assert pairs.mixture.samples == shards.summary["recordings"]
    assert np.array_equal(first, second) and not shards.index["patch"][first].any()


def test_warm_up_then_cosine():
    rates = [learning_rate(OptimizerConfig(lr=1, warmup_steps=4), n, 104) for n in range(104)]
    assert rates[:5] == [0.25, 0.5, 0.75, 1, 1]
    assert rates[54] == pytest.approx(0.5) and 0 < rates[-1] < 0.001
