import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from aai_jax import InputError, load_model
from aai_jax.cli.main import main
from aai_jax.corpus.utterance import Phone
from tests.support.fricatives import utterances_by

# Trained on the simulated f1 with the small config, and stored as version 1.
FOLDER = Path(__file__).with_name("fricative-model-v1")
pytestmark = pytest.mark.filterwarnings("ignore:.*simulated speech")


@pytest.fixture(scope="module")
def model():
    return load_model(FOLDER)


@pytest.fixture(scope="module")
def spoken():
    return next(u for u in utterances_by("m2") if {"F", "S"} <= {p.label for p in u.phones})


def test_a_version_1_model_gives_what_it_gave(model, spoken):
    result = model.invert(spoken.audio, 16000, spoken.phones, spread=True, slope=1.2)
    with np.load(FOLDER.with_name("fricative-model-v1-output.npz")) as expected:
        np.testing.assert_allclose(result.positions, expected["positions"], atol=0.01)
        np.testing.assert_allclose(result.spread, expected["spread"], atol=0.01)


def test_values_lie_inside_each_sensors_fricatives_only(model, spoken):
    phones = [Phone("f", 0.3, 0.4), Phone("t", 0.4, 0.5), Phone("sh", 0.5, 0.55)]
    result = model.invert(spoken.audio, 16000, phones, spread=True)
    expected = np.zeros(result.positions.shape, bool)
    expected[30:40, :2] = expected[50:55, 2:] = True
    assert result.channels == ("LL_x", "LL_z", "TT_x", "TT_z")
    np.testing.assert_array_equal(np.isfinite(result.positions), expected)
    np.testing.assert_array_equal(result.spread > 0, expected)
    np.testing.assert_array_equal(result.valid, expected.any(axis=1))
    with pytest.warns(UserWarning, match="no fricative"):
        assert not model.invert(spoken.audio, 16000, phones[1:2]).valid.any()


def test_level_and_silence_change_little(model, spoken):
    plain = model.invert(spoken.audio, 16000, spoken.phones).positions
    later = [Phone(label, start + 2, end + 2) for label, start, end in spoken.phones]
    moved = model.invert(np.pad(spoken.audio / 10, 32000), 16000, later).positions[200:-200]
    assert np.sqrt(np.nanmean((moved - plain) ** 2)) < 0.2


def test_a_longer_tract_gets_a_higher_slope(model):
    own, other = ([u.audio for u in utterances_by(name)[:6]] for name in ("f1", "m2"))
    assert model.estimate_slope(own, 16000) == pytest.approx(1, abs=0.0201)
    assert model.estimate_slope(other, 16000) > 1.1


def test_bad_input_is_explained(model, spoken):
    narrow = soxr.resample(spoken.audio, 16000, 8000)
    for arguments, options, message in [
        ((spoken.audio, 16000), {}, "Give the recording's phones"),
        ((spoken.audio[:8000], 16000, spoken.phones), {}, "but the audio at 0.51 s"),
        ((spoken.audio, 16000, spoken.phones), {"slope": 94}, "from 0.7 to 1.4"),
        ((narrow, 8000, spoken.phones), {}, "reaches only about"),
        ((spoken.audio * 0, 16000, spoken.phones), {}, "silent"),
    ]:
        with pytest.raises(InputError, match=message):
            model.invert(*arguments, **options)
    assert model.invert(narrow, 8000, spoken.phones, force=True).valid.any()


def test_a_damaged_or_newer_model_is_refused(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / "model")
    np.savez(folder / "weights.npz", other=0)
    with pytest.raises(InputError, match="not a whole model"):
        load_model(folder)
    (folder / "model.json").write_text(json.dumps({"format_version": 2, "system": "IA-1"}))
    with pytest.raises(InputError, match="newer aai-jax"):
        load_model(folder)


def test_the_command_reads_the_labels_beside_the_audio(model, spoken, tmp_path):
    audio, labels = tmp_path / "a.wav", tmp_path / "a.lab"
    soundfile.write(audio, spoken.audio, 16000, "FLOAT")
    labels.write_text("".join(f"{p.start} {p.end} {p.label}\n" for p in spoken.phones))
    assert main(["invert", str(FOLDER), str(audio), f"--out={tmp_path}/out", "--format=npz"]) == 0
    written = np.load(tmp_path / "out" / "a.npz")["positions"]
    np.testing.assert_allclose(written, model.invert(audio, phones=labels).positions, atol=1e-4)
