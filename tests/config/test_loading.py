from pathlib import Path

import pytest

from aai_jax import InputError
from aai_jax.config import Config
from aai_jax.config.loading import flatten, load_config, override


def test_the_paper_config_has_the_papers_values_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, demo = load_config(Path("configs/dp_vae.py"), demo=False)
    assert not demo
    assert (config.network.width, config.network.blocks, config.network.taps) == (128, 6, 5)
    assert (config.vae.learning_rate, config.vae.epochs, config.vae.batch_size) == (1e-4, 3000, 128)
    assert (config.dual_path.learning_rate, config.dual_path.epochs) == (1e-3, 300)
    assert (config.front_end.f_max, config.data.origin) == (8000, "speaker_mean")
    small, demo = load_config(Path("configs/dp_vae.py"), demo=True)
    assert demo
    assert small.front_end.f_max == 7360


@pytest.mark.parametrize("seeds", ["1,2", "(1, 2)", "[1,2,]"])
def test_overrides_are_converted(seeds):
    values = {"vae.learning_rate": "3e-4", "engine.kernels": "False", "seeds": seeds}
    config = override(Config(), values | {"systems": "('mean', 'ridge')"})
    assert (config.vae.learning_rate, config.engine.kernels) == (3e-4, False)
    assert (config.seeds, config.systems) == ((1, 2), ("mean", "ridge"))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("vae.epoch", "3", "Did you mean vae.epochs"),
        ("epochs", "3", "vae.epochs or dual_path.epochs"),
        ("vae.dropout", "1", "vae.dropout cannot be '1'"),
        ("vae.learning_rate", "nan", "finite"),
        ("vae.learning_rate", "0,001", "valid number"),
        ("network.bank_taps", "1,4", "odd"),
        ("data.origin", "nose", "'speaker_mean', 'jaw' or 'running'"),
        ("front_end.f_min", "7900", "under f_max"),
    ],
)
def test_bad_overrides_are_explained(name, value, message):
    with pytest.raises(InputError, match=message):
        override(Config(), {name: value})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return Config(network=Network(widht=3))", "Did you mean network.width"),
        ("c = Config(); c.network.widht = 3", "Did you mean network.width"),
        ("c = Config(); c.network.width = 3", "frozen"),
        ("return 3", "needs a get_config"),
        ("return (", "SyntaxError"),
    ],
)
def test_bad_files_are_explained(tmp_path, body, message):
    path = tmp_path / "mine.py"
    path.write_text(f"from aai_jax.config import *\ndef get_config():\n    {body}\n")
    with pytest.raises(InputError, match=f"mine.py.*{message}"):
        load_config(path, demo=False)


def test_another_kind_of_config_takes_its_own_overrides():
    config, _ = load_config(Path("configs/fricatives.py"), demo=True)
    config = override(config, {"mixture.components": "4", "slopes.F01": "0.9", "speakers": "a,b"})
    assert (config.mixture.components, config.speakers) == (4, ("a", "b"))
    assert config.slopes == {"fsew0": 0.94, "msak0": 1.12, "F01": 0.9}
    with pytest.raises(InputError, match=r"Did you mean mixture\.components"):
        override(config, {"components": "4"})
    with pytest.raises(InputError, match=r"slopes\.F01 cannot be '9'"):
        override(config, {"slopes.F01": "9"})


def test_a_missing_file_is_not_replaced_by_a_shipped_one(tmp_path):
    with pytest.raises(InputError, match="no config file"):
        load_config(tmp_path / "dp_vae.py", demo=False)


def test_the_docs_list_every_field():
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    page = "".join(
        p.read_text() for p in pages if p.stem in ("dp-vae", "rivals", "features", "best")
    )
    for name in flatten(Config().model_dump()):
        assert f"`{name}`" in page or f"`{name.split('.')[-1]}`" in page, name
