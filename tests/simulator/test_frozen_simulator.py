import json
from hashlib import sha256

import pytest
import soundfile
from helpers import absolute_lines


def test_the_simulator_is_frozen(survey):
    """Published scores rest on it, so it may not change to move one."""
    lines = absolute_lines(survey)
    facts = [
        [x["label"], x["device"], x["time"], [e["start_s"] for e in x["events"]]] for x in lines
    ]
    assert sha256(json.dumps(facts).encode()).hexdigest()[:16] == "a355416e6b8cdb6e"
    levels = [soundfile.read(line["path"])[0].std() for line in lines[:5]]
    assert levels == pytest.approx([0.068875, 0.0052452, 0.045807, 0.043957, 0.040877], rel=1e-3)
