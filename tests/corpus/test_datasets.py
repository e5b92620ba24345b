import sys

import numpy as np
import pytest

from aai_jax import InputError, read_corpus
from aai_jax.cli.main import main
from aai_jax.config import Data, FrontEnd
from aai_jax.features.preparation import prepare
from tests.support.corpora import make_utterances, write_corpus
from tests.support.labs import describe
from tools.lab_files import AXES, SIX, write_sweeps

pytest.importorskip("tensorflow_datasets")


def assert_same(got, wanted):
    assert [r[:2] + r[4:5] for r in got.recordings] == [r[:2] + r[4:5] for r in wanted.recordings]
    assert (got.channels, list(got.left_out)) == (wanted.channels, list(wanted.left_out))
    for a, b in zip(got, wanted, strict=True):
        for field, value in vars(b).items():
            np.testing.assert_equal(getattr(a, field), value, field)


def test_a_published_corpus_comes_back_through_tfds_itself(tmp_path):
    from aai_jax.corpus.datasets import tfds

    data = write_corpus(tmp_path / "data", made := make_utterances(sentences=2))
    assert main(["tfds", str(data), f"--out={tmp_path / 'é x'}"]) == 0
    source = tfds.data_source("aai_hprc", split="train", data_dir=tmp_path / "é x")
    assert [example["name"].decode() for example in source] == [u.name for u in made]
    assert np.array_equal(source[3]["ema"], made[3].ema)
    assert_same(read_corpus(tmp_path / "é x"), read_corpus(data))
    arrays = (prepare(read_corpus(f), FrontEnd(), Data()).frames for f in (data, tmp_path / "é x"))
    assert np.array_equal(*arrays)
    assert main(["tfds", str(data), f"--out={tmp_path / 'é x'}"]) == 2
    assert "tensorflow" not in sys.modules


def test_a_labs_corpus_comes_back_from_a_bucket(tmp_path):
    import fsspec

    from aai_jax.corpus.datasets import build

    for day in ("day1", "day2"):
        write_sweeps(tmp_path / "lab" / "zoë" / day, make_utterances([day], 2))
    day2 = "[sessions.day2]\nsensors = { TT = 7, UL = 8 }\n"
    describe(
        tmp_path / "lab",
        f'files = "{{speaker}}/*/pos/*.pos"\nleave_out = "day1/2"\n{AXES}{SIX}{day2}',
    )
    folder = build(str(tmp_path / "lab"), tmp_path / "out")
    fsspec.filesystem("memory").put(str(tmp_path / "out"), "/bucket/tfds", recursive=True)
    assert_same(read_corpus("memory://bucket"), read_corpus(tmp_path / "lab"))
    with pytest.raises(InputError, match="holds 0 prepared datasets"):
        read_corpus("memory://elsewhere")
    next(folder.glob("*array_record*")).write_bytes(b"damaged")
    with pytest.raises(InputError, match="damaged"):
        read_corpus(folder)[0]
