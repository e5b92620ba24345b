"""model-v1 was trained on made-up tones, and those in systems/ have random weights. Each must give
the same output in every release."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from aai_jax import InputError, load_model
from tests.support.speech_models import speech_model

HERE = Path(__file__).parent


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(HERE / "model-v1", tmp_path / "model")


def edit(folder, **changes):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_version_1_model_gives_what_it_gave_when_it_was_stored(folder):
    wanted = np.load(HERE / "model-v1-output.npz")
    result = load_model(folder).invert(wanted["audio"], 16000, spread=True)
    assert np.array_equal(result.valid, wanted["valid"])
    assert result.positions == pytest.approx(wanted["positions"], abs=1e-3)
    assert result.spread == pytest.approx(wanted["spread"], abs=1e-3)


@pytest.mark.parametrize("name", ["BiLSTM", "SAFN", "MCAD", "best", "SPN+ssl", "linear+ssl"])
def test_each_stored_system_gives_what_it_gave(name):
    """The last two are at version 2."""
    audio, phones = (
        np.load(HERE / "model-v1-output.npz")["audio"],
        [("aa", 0.25, 0.5), ("s", 0.5, 0.8)],
    )
    with speech_model():
        got = load_model(HERE / "systems" / name).invert(audio, 16000, phones).positions[::10]
    assert got == pytest.approx(np.load(HERE / "systems-output.npz")[name], abs=1e-3)


def test_a_simulated_model_says_so(folder):
    edit(folder, simulated=True)
    with pytest.warns(UserWarning, match="simulated speech"):
        load_model(folder)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "WORKDIR/model"),
        (lambda folder: edit(folder, format_version=99), "newer aai-jax"),
        (lambda folder: edit(folder, system="os.system"), "unknown system"),
        (lambda folder: edit(folder, network={"width": -1}), "no valid network.width"),
        (lambda folder: (folder / "model.json").write_text("{"), "damaged"),
        (lambda folder: (folder / "all-speakers.npz").write_bytes(b"PK\3\4"), "cannot be read"),
        (lambda folder: np.savez(folder / "all-speakers.npz", a=[{}]), "cannot be read"),
    ],
)
def test_a_bad_model_is_explained(folder, spoil, message):
    spoil(folder)
    with pytest.raises(InputError, match=message):
        load_model(folder)


def test_inverting_imports_nothing_of_training():
    code = (
        "import sys, numpy, aai_jax;"
        f"audio = numpy.load({str(HERE / 'model-v1-output.npz')!r})['audio'];"
        f"aai_jax.load_model({str(HERE / 'model-v1')!r}).invert(audio, 16000);"
        "slow = {'optax', 'orbax', 'librosa', 'scipy.signal'} & set(sys.modules);"
        "sys.exit(str(slow) if slow else 0)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=HERE.parents[1]).returncode == 0
