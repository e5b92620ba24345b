import numpy as np

from aai_jax.inference.formats import FORMATS, Output
from aai_jax.inference.trajectories import Trajectories


def test_csv_numbers_are_as_python_formats_them(tmp_path):
    rng, frames = np.random.default_rng(0), 9000
    values = (rng.standard_normal(frames) * 10 ** rng.uniform(-5, 3, frames)).astype("f4")
    values[:4] = 0, np.nan, 9.9996, -100
    result = Trajectories(np.arange(frames) / 100, ("TT_x",), values[:, None], values > 1)
    FORMATS["csv"].write(tmp_path / "a.csv", Output(result, 100, {}, None, False))
    wanted = [
        f"{i / 100:.2f},{v:.3f},{v > 1:d}".replace("nan", "") for i, v in enumerate(values.tolist())
    ]
    assert (tmp_path / "a.csv").read_text().splitlines() == ["time,TT_x,valid", *wanted]
