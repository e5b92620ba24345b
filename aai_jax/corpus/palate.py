"""A trace of the palate in the midsagittal plane."""

from pathlib import Path

import numpy as np
from jaxtyping import Float

from aai_jax.errors import InputError


def _from_matlab(path: Path) -> np.ndarray:
    import scipy.io

    try:
        variables = scipy.io.loadmat(path).values()
        return next(v for v in variables if isinstance(v, np.ndarray) and v.dtype.kind == "f")
    except Exception as error:  # scipy raises many kinds, depending on where the file ends.
        raise InputError(f"{path} holds no matrix of points. Give rows of x and z.") from error


def read_palate(path: Path) -> Float[np.ndarray, "point 2"]:
    """From a table or MATLAB matrix with rows of x and z, or of x, y and z, in mm."""
    from aai_jax.corpus.tables import read_table

    if not path.is_file():
        raise InputError(f"There is no {path}. Give the palate as a table of x and z.")
    if path.suffix.lower() == ".mat":
        points = _from_matlab(path)
    else:
        table = read_table(path)
        named = [heading.casefold() for heading in table.headings]
        columns = [named.index(axis) for axis in "xz" if axis in named]
        points = table.values[:, columns] if len(columns) == 2 else table.values
    points = points[np.isfinite(points).all(axis=1)]
    if points.shape[1] not in (2, 3) or len(points) < 2:
        raise InputError(f"{path} is no palate. Give two or more rows of x and z, in mm.")
    return points[:, [0, -1]].astype(float)
