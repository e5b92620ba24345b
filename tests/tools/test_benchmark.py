import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.corpora import TINY
from tools.benchmarks.cases import STAGES, Case, drawn_cases


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs the benchmark extra")
@pytest.mark.parametrize("stage", STAGES)
def test_the_peer_gives_our_loss_from_our_weights(stage):
    from tools.benchmarks.agreement import losses

    ours, theirs, tolerance = losses(Case("tiny", stage, TINY, 1))
    assert ours == pytest.approx(theirs, rel=tolerance)


def test_training_from_arrays_imports_no_audio_library():
    code = (
        "import sys, tools.benchmarks.ours;"
        "sys.exit(str({'soundfile', 'soxr', 'librosa', 'torch'} & set(sys.modules) or '') or 0)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0
    )


def test_drawn_cases_follow_their_seed():
    assert drawn_cases(1, gpu=True) == drawn_cases(1, gpu=True) != drawn_cases(2, gpu=True)
