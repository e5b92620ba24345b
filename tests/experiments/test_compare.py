"""A comparison, the documented model that joins it, and `aai compare`."""

import io
import json
import re
import shutil
import sys
from pathlib import Path
from unittest import mock

import flax.linen as nn
import jax
import numpy as np
import pytest
import scipy.stats
import soundfile
from rich.console import Console

from aai_jax import InputError, load_model, read_corpus
from aai_jax.cli.main import main
from aai_jax.config.loading import load_config, override
from aai_jax.evaluation.runs import Run
from aai_jax.experiments.run import run, with_systems_spelt_out
from aai_jax.models import added
from aai_jax.report.comparison import compare
from aai_jax.report.display import Display
from aai_jax.training import engine
from aai_jax.training.schedule import Progress
from tests.support.corpora import make_utterance, make_utterances, write_corpus
from tests.support.rivals import TINY_RIVALS, drawn

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "gru.py"
QUIET = Display(Console(file=io.StringIO()))
FIRST = override(TINY_RIVALS, {"system": "SPN", "systems": "mean", "baseline": "mean"})


@pytest.fixture(autouse=True)
def _no_added_models(monkeypatch):
    monkeypatch.setattr(added, "_REGISTERED", {})
    monkeypatch.delitem(sys.modules, "gru", raising=False)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("data"), make_utterances(("F01", "M01")))


@pytest.fixture(scope="module")
def finished(data, tmp_path_factory):
    """The decomposition keeps random weights, which spares compiling its training."""
    folder, train = tmp_path_factory.mktemp("runs") / "first", engine.train

    def train_padded(job, settings, checkpoints, keeper, deadline):
        if job.stage.padded:
            return train(job, settings, checkpoints, keeper, deadline)
        for member in job.members:
            member.best, member.progress = (
                drawn(job.trained),
                Progress(history=[{}], best_epoch=1, stopped="epochs", seconds=1),
            )
            keeper.workdir.save_finished(job.stage.name, member.name, member.best, member.progress)
        return None

    with mock.patch.object(engine, "train", train_padded):
        run(FIRST, read_corpus(data), folder, QUIET)
    return folder


def test_spn_is_marked_and_inverts_with_phones_only(finished, tmp_path, capsys):
    assert main(["compare", str(finished)]) == 0
    assert re.search(r"SPN † +\d\.\d\d±.*\n(.*\n)+† It reads", capsys.readouterr().out)
    model, new = load_model(finished / "model"), make_utterance("M02")
    result = model.invert(new.audio, 16000, new.phones)
    frames = np.flatnonzero(result.valid[: len(new.ema)])
    assert np.diag(np.corrcoef(result.positions[frames].T, new.ema[frames].T), 12).mean() > 0.5
    with pytest.raises(InputError, match="reads the recording's phones"):
        model.invert(new.audio, 16000)
    with pytest.raises(InputError, match="not phones that the model was trained on"):
        model.invert(new.audio, 16000, [new.phones[1]._replace(label="hello")])
    soundfile.write(tmp_path / "a.wav", new.audio, 16000, "FLOAT")
    (tmp_path / "a.lab").write_text("".join(f"{a} {b} {label}\n" for label, a, b in new.phones))
    flags = str(tmp_path / "a.wav"), f"--out={tmp_path / 'out'}", "--format=npz"
    assert main(["invert", str(finished / "model"), *flags]) == 0
    np.testing.assert_allclose(np.load(tmp_path / "out/a.npz")["positions"], result.positions, 1e-4)


def test_the_table_pairs_speakers_and_counts_only_parameters_that_predict(finished):
    own = Run.read(finished)
    rows = {row["system"]: row for row in compare([own]).rows}
    by_speaker = [
        [fold["rmse_mm"] for fold in own.results["systems"][name]["folds"].values()]
        for name in ("SPN", "mean")
    ]
    wanted, got = scipy.stats.ttest_rel(*by_speaker), rows["SPN †"]["RMSE, mm difference"]
    assert (got["low"], got["high"]) == pytest.approx(wanted.confidence_interval(), rel=1e-4)
    with np.load(finished / "model" / "all-speakers.npz") as stored:
        used = [stored[n].size for n in stored if n.startswith(("network", "decomposition_enc"))]
    assert [rows[name]["parameters"] for name in ("SPN †", "mean")] == [sum(used), 0]
    assert rows["SPN †"]["training, s"] > 1


def test_the_documented_model_joins_without_retraining_the_rest(data, finished, tmp_path):
    text, folder = EXAMPLE.read_text(), shutil.copytree(finished, tmp_path / "work")
    assert len(text.splitlines()) < 40
    for file in (EXAMPLE, EXAMPLE.with_name("with_gru.py")):
        assert file.read_text() in (ROOT / "docs" / "adding-a-model.md").read_text()
    example, _ = load_config(EXAMPLE.with_name("with_gru.py"), demo=True)
    assert example.systems[-1] == "GRU"
    config = FIRST.model_copy(update={"systems": ("GRU",), "added": example.added})
    config = override(config, {"added.GRU.batch_size": 3, "network.mcad.blocks": 1})  # No MCAD.
    stamps = {path: path.stat().st_mtime_ns for path in folder.glob("stages/*/*")}
    systems = run(config, read_corpus(data), folder, QUIET)["systems"]
    assert systems["GRU"]["rmse_mm"] < 0.8 * systems["mean"]["rmse_mm"]
    assert systems["SPN"] == Run.read(finished).results["systems"]["SPN"]
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}
    with pytest.raises(InputError, match=r"its spn\.epochs is 3, not 4"):
        run(override(config, {"spn.epochs": 4}), read_corpus(data), folder, QUIET)
    added._REGISTERED["GRU"].__dict__["source"] = "edited"
    with pytest.raises(InputError, match="The file of GRU has changed"):
        run(config, read_corpus(data), folder, QUIET)
    added._REGISTERED.clear()
    with pytest.raises(InputError, match=r"also holds the system GRU.*AAI_JAX_MODELS"):
        run(FIRST, read_corpus(data), folder, QUIET)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("nn.Conv(12, 3)(nn.Dense(4)(speech))", "Padding changes the output of Own"),
        ("nn.BatchNorm(not train)(speech[..., :12])", "LayerNorm in place of BatchNorm"),
        ("nn.Dense(3)(speech)", r"gives the shape \(2, 16, 3\)"),
        ("speech @ speech", r"own\.py, line 8, failed with TypeError"),
    ],
)
def test_a_faulty_model_is_refused_before_training(tmp_path, monkeypatch, body, complaint):
    (tmp_path / "own.py").write_text(
        "import flax.linen as nn\nfrom aai_jax.models.added import register\n@register('Own')\n"
        "class Own(nn.Module):\n  channels: int\n  @nn.compact\n"
        f"  def __call__(self, speech, mask, train):\n    return {body}\n"
    )
    monkeypatch.setenv(added.VARIABLE, str(tmp_path / "own.py"))
    with pytest.raises(InputError, match=complaint):
        with_systems_spelt_out(override(FIRST, {"system": "Own"}))


@pytest.mark.parametrize(
    "options", [{}, {"kernel_dilation": 2, "padding": "CAUSAL"}, {"feature_group_count": 4}]
)
def test_stock_convolutions_become_products_with_the_same_output(options):
    x = np.random.default_rng(0).normal(size=(2, 9, 4)).astype("f4")
    kernel = np.sin(np.arange(64, dtype="f4")).reshape(4, 4, 4)
    weights = {"params": {"kernel": kernel[:, : 4 // options.get("feature_group_count", 1)]}}

    def convolve():
        return nn.Conv(4, 4, use_bias=False, **options).apply(weights, x)

    with nn.intercept_methods(added._quick_convolutions):
        quick = jax.jit(lambda: convolve()).lower()
    assert "convolution" not in quick.as_text()
    np.testing.assert_allclose(quick.compile()(), jax.jit(convolve)(), atol=1e-5)


@pytest.mark.parametrize(
    ("file", "keys", "value", "complaint"),
    [
        ("results.json", ("config", "vae", "epochs"), 9, None),
        ("results.json", ("config", "data", "origin"), "jaw", 'origin ("speaker_mean" and "jaw")'),
        ("results.json", ("config", "data", "validation_share"), 0.3, "data.validation_share"),
        ("results.json", ("folds",), {"group-1": ["F01", "M01"]}, "differ in folds"),
        ("run.json", ("data_fingerprint",), "other", "differ in recordings"),
    ],
)
def test_runs_are_paired_only_on_one_protocol(
    finished, tmp_path, capsys, file, keys, value, complaint
):
    other = shutil.copytree(finished, tmp_path / "other")
    part = record = json.loads((other / file).read_text())
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = value
    (other / file).write_text(json.dumps(record))
    status = main(["compare", str(finished), str(other), "--baseline=SPN", f"--out={tmp_path}"])
    out, error = capsys.readouterr()
    if complaint:
        assert (status, error.count("\n"), complaint in error) == (2, 1, True)
    else:
        assert "other:mean" in out
        assert len((tmp_path / "comparison.csv").read_text().splitlines()) == 5


@pytest.mark.parametrize("demo", [False, True])
def test_the_shipped_comparison_names_known_systems(demo):
    config = with_systems_spelt_out(load_config(Path("configs/compare.py"), demo=demo)[0])
    assert {"BiLSTM", "SAFN", "SPN", "MCAD", "MCAD+ssl", config.baseline} <= set(config.systems)
