import jax
import numpy as np
import scipy.stats
from sklearn.linear_model import Ridge

from aai_jax.models import floors
from aai_jax.models.stage import Batch
from tests.support.batches import Packed, relative_error


def test_ridge_matches_scikit_learn_with_the_choices_that_validate_best():
    rng, packed = np.random.default_rng(0), Packed([150, 130], lanes=2)
    designs, targets, batches = [], [], []
    for _ in range(2):
        mfcc = [rng.normal(5, 3, (n, 16)) for n in packed.lengths]
        ema = [x[:, :2] + rng.normal(0, 2, (len(x), 2)) for x in mfcc]
        padded = [np.pad(scipy.stats.zscore(x), ((10, 10), (0, 0))) for x in mfcc]
        designs.append(np.array([x[t : t + 21 : 2] for x in padded for t in range(len(x) - 20)]))
        targets.append(np.concatenate(ema))
        batches.append(Batch(packed.lanes, packed.pack(mfcc, 9), packed.pack(ema, 9)))

    def predictions(coefficients, penalty):
        training, validation = (design[..., :coefficients].reshape(280, -1) for design in designs)
        return Ridge(penalty * 280).fit(training, targets[0]).predict(validation)

    candidates = [predictions(c, p) for c in (13, 16) for p in floors.PENALTY_CHOICES]
    wanted = min(candidates, key=lambda predicted: ((predicted - targets[1]) ** 2).sum())
    grams = (np.float64(jax.jit(floors.ridge_gram)(batch)) for batch in batches)
    statistics = {"target_mean": 0.0, "target_scale": 1.0}
    weights = {"ridge": floors.fit_ridge(*grams, channels=2), "statistics": statistics}
    got = np.concatenate(packed.unpack(jax.jit(floors.predict_ridge)(weights, batches[1])))
    assert relative_error(got, wanted) < 1e-4
