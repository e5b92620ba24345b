import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from aai_jax.kernels.lanes import Compute
from aai_jax.kernels.noise import Noise
from aai_jax.models.networks import Decoder
from aai_jax.models.stage import Batch, standardised
from aai_jax.models.systems import registered_systems
from tests.support import reference
from tests.support.batches import Packed, relative_error, tree_error
from tests.support.corpora import TINY_NETWORK

NETWORK = TINY_NETWORK.model_copy(update={"blocks": 2, "style_blocks": 2})
OTHER_READING = NETWORK.model_copy(
    update={"sigma": "variance", "distance": "l2", "decoder_residual": False, "blocks": 1}
)
LENGTHS = [44, 28, 33]
RNG = np.random.default_rng(0)
MFCC, EMA = ([RNG.normal(size=(n, size)) for n in LENGTHS] for size in (7, 4))


def make_batch(which=(0, 1, 2), lanes=2, compute=None):
    packed = Packed([LENGTHS[u] for u in which], lanes, compute)
    mfcc, ema = (packed.pack([arrays[u] for u in which], elsewhere=3.0) for arrays in (MFCC, EMA))
    return packed, Batch(packed.lanes, mfcc, ema)


@functools.cache
def random_weights(stage):
    """Biases too are random, so that a misplaced one shows."""
    weights, rng = {}, np.random.default_rng(1)
    for earlier in stage.ancestry():
        shapes = jax.eval_shape(earlier.init, jax.random.key(0), weights, make_batch()[1])
        weights |= jax.tree.map(lambda s: rng.normal(0, 0.2, s.shape).astype("f4"), shapes)
    return weights


@functools.partial(jax.jit, static_argnums=0)
def run_loss(stage, weights, batch, noise=None):
    return stage.loss(weights, batch, jax.lax.stop_gradient(stage.encode(weights, batch)), noise)


def stage_named(name, network=NETWORK):
    return next(s for v in registered_systems(network).values() for s in v.stages if s.name == name)


def assert_terms(terms, wanted):
    assert terms.keys() == wanted.keys()
    for name, (total, count) in terms.items():
        assert total.sum() / count.sum() == pytest.approx(np.hstack(wanted[name]).mean(), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("ac-VAE", NETWORK),
        ("ar-VAE", NETWORK),
        ("ar-VAE_acspkEmb", NETWORK),
        ("ar-VAE", OTHER_READING),
    ],
)
def test_vaes_match_equations_1_to_5(name, network):
    stage, (packed, batch) = stage_named(name, network), make_batch()
    weights = random_weights(stage)
    noise = Noise(jnp.arange(4, dtype=jnp.uint32), jnp.float32(0))
    draws = packed.unpack(noise.fork("sample").normal(packed.lanes, network.content_size))
    terms, output = run_loss(stage, weights, batch, noise)
    wanted = {"reconstruction": [], "kl": []}
    for u, got in enumerate(packed.unpack(output)):
        x = (MFCC if name == "ac-VAE" else EMA)[u]
        mean, log_variance, speaker = reference.encode(
            x, weights[f"{stage.domain}_encoder"], network
        )
        if name.endswith("acspkEmb"):
            assert speaker is None
            speaker = reference.encode(MFCC[u], weights["acoustic_encoder"], network)[2]
        sample = mean + np.sqrt(np.exp(log_variance)) * draws[u]
        decoded = reference.decode(sample, speaker, weights[f"{stage.domain}_decoder"], network)
        assert relative_error(got, decoded) < 1e-4
        wanted["reconstruction"].append(reference.distance(decoded, x, network))
        wanted["kl"].append(reference.kl(mean, log_variance))
    assert_terms(terms, wanted)


@pytest.mark.parametrize("name", ["", "_FR", "_acspkEmb", "_cnt", "_spk", "_cnt_spk"])
def test_every_row_matches_equations_6_to_9(name):
    system, (packed, batch) = registered_systems(NETWORK)["DP-VAE" + name], make_batch()
    weights = random_weights(system.stage)
    assert system.oracle == (name in ("_cnt", "_spk", "_cnt_spk"))
    wanted = {"content": [], "trajectory": []}
    for u, got in enumerate(packed.unpack(jax.jit(system.predict)(weights, batch))):
        content, _, speaker = reference.encode(MFCC[u], weights["acoustic_encoder"], NETWORK)
        true_content, _, true_speaker = reference.encode(
            EMA[u], weights["articulatory_encoder"], NETWORK
        )
        content, speaker = reference.invert(content, speaker, weights)
        content = true_content if "_cnt" in name else content
        speaker = true_speaker if name.endswith("_spk") else speaker
        decoded = reference.decode(content, speaker, weights["articulatory_decoder"], NETWORK)
        assert relative_error(got, decoded) < 1e-4
        wanted["content"].append(reference.distance(content, true_content, NETWORK))
        wanted["trajectory"].append(reference.distance(decoded, EMA[u], NETWORK))
        if name != "_acspkEmb":
            wanted.setdefault("speaker", []).append(
                reference.distance(speaker, true_speaker, NETWORK)
            )
    if not system.oracle:
        assert_terms(run_loss(system.stage, weights, batch)[0], wanted)


@pytest.mark.parametrize(("name", "backend"), [("ac-VAE", "cuda"), ("DP-VAE", "cpu")])
def test_packed_equals_alone_in_outputs_and_gradients_with_noise_on(name, backend):
    # Real starting weights: with random biases some channels barely vary, and the norms then
    # amplify float32 rounding past the tolerance.
    stage, start = stage_named(name), {}
    for earlier in stage.ancestry():
        start |= jax.jit(earlier.init)(jax.random.key(0), start, make_batch()[1])

    @jax.jit
    def gradient(batch, keys):
        def total(weights):
            terms, output = run_loss(stage, weights, batch, Noise(keys, jnp.float32(0.2)))
            return sum(term.total.sum() for term in terms.values()), output

        return jax.grad(total, has_aux=True)(start)

    def run(which, **layout):
        packed, batch = make_batch(which, **layout)
        # Some keys drop a narrow layer's whole window, which leaves a ReLU right on its kink.
        gradients, output = gradient(batch, jnp.array([*which, 99], jnp.uint32) + 10)
        return gradients, packed.unpack(output)

    alone = [run([u], lanes=1) for u in range(3)]
    together, outputs = run([0, 1, 2], lanes=2, compute=Compute(backend=backend))
    for output, (_, [wanted]) in zip(outputs, alone, strict=True):
        assert relative_error(output, wanted) < 1e-5
    assert tree_error(together, jax.tree.map(lambda *own: sum(own), *(g for g, _ in alone))) < 1e-5


def test_swapping_the_speaker_embedding_changes_the_decoders_output():
    packed, batch = make_batch()
    weights = {"params": random_weights(stage_named("ar-VAE"))["articulatory_decoder"]}
    speakers = jnp.float32(np.random.default_rng(0).normal(size=(4, NETWORK.width)))
    decode = jax.jit(Decoder(NETWORK, 4).apply)
    own, swapped = (
        packed.unpack(decode(weights, batch.speech[..., :6], speakers[order], packed.lanes, None))
        for order in (np.arange(4), np.array([1, 0, 2, 3]))
    )
    assert relative_error(swapped[0], own[0]) > 0.1
    assert np.array_equal(swapped[2], own[2])


@pytest.mark.parametrize(("name", "term"), [("ar-VAE", "reconstruction"), ("DP-VAE", "trajectory")])
def test_a_channel_that_was_not_recorded_adds_no_loss(name, term):
    stage, (packed, batch) = stage_named(name), make_batch()
    present = jnp.ones((4, 4), bool).at[1, 2:].set(False)
    same = {"mfcc_mean": 0, "mfcc_scale": 1, "target_mean": 0, "target_scale": 1}
    same = jax.tree.map(jnp.atleast_1d, jax.tree.map(float, same))
    masked = standardised(*batch[:3], same, present)
    terms, output = run_loss(stage, random_weights(stage), masked)
    errors = [np.abs(a - b) for a, b in zip(packed.unpack(output), EMA, strict=True)]
    wanted = [errors[0].sum(), errors[1][:, :2].sum(), errors[2].sum(), 0]
    assert np.array(terms[term].total) == pytest.approx(wanted, rel=1e-4)
    assert not packed.unpack(masked.ema)[1][:, 2:].any()
    assert masked.channel_mean(jnp.arange(16.0).reshape(4, 4))[:2].tolist() == [1.5, 4.5]
