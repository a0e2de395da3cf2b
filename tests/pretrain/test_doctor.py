import pytest
from helpers import tiny

import batfm
from batfm.pretrain import doctor


@pytest.mark.parametrize("backend", ["torch", "imgaug"])
def test_the_advice_follows_from_the_rates(shards, tmp_path, monkeypatch, backend):
    monkeypatch.setattr(doctor, "_STAGE_S", 0.05)
    found = batfm.doctor("laptop", *tiny(shards, tmp_path / "run"), f"augment.backend={backend}")
    assert min(found.rates, key=found.rates.get).startswith(found.bottleneck)
    assert found.batch_size in found.model_rates and found.workers == 0
    nearest_s = 1000 * 16 * sum(1 / rate for rate in found.rates.values())
    assert found.hours == pytest.approx(nearest_s / 3600)
    assert "Bottleneck" in str(found) and not (tmp_path / "run").exists()
