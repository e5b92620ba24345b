import sys

import jax
import numpy as np
import pytest

from aai_jax import InputError, read_corpus
from aai_jax.config import Data, FrontEnd, SelfSupervised
from aai_jax.features.preparation import prepare
from aai_jax.features.self_supervised import with_ssl
from aai_jax.features.speech_model import SpeechModel, at_frames, rows_for
from aai_jax.features.targets import ssl_statistics
from aai_jax.kernels.lanes import Compute, lane_after_lane
from aai_jax.training.batches import DeviceCorpus, raw_batch
from aai_jax.training.packing import Column, common_grid, pack, size_packing
from aai_jax.training.planner import speech_spans
from tests.support.corpora import SILENCE, make_utterance, make_utterances, write_corpus
from tests.support.speech_models import Spectrogram, speech_model

DATA = Data(edge_jitter_frames=7)


@pytest.fixture(scope="module")
def extract(tmp_path_factory):
    utterances = make_utterances(("F01", "M01"), 2)
    corpus = read_corpus(write_corpus(tmp_path_factory.mktemp("corpus"), utterances))
    prepared = prepare(corpus, FrontEnd(), DATA)

    def extract(kind, name, layers=(1, 3)):
        with speech_model(kind):
            settings = SelfSupervised(model=name, layers=layers)
            return with_ssl(prepared, corpus, FrontEnd(), DATA, settings)

    return extract


class Clock(Spectrogram):
    """Each row holds the number of the frame that it is centred on, times the layer's."""

    width = 1

    def __call__(self, audio, frames):
        centres = frames.start + 2 * np.arange(rows_for(frames.stop - frames.start))[:, None]
        return [(layer * centres).astype(np.float16) for layer in self.layers]


def test_a_batch_gets_each_frames_own_features(extract):
    prepared = extract(Clock, "clock")
    spans = speech_spans(prepared, np.arange(4))
    spans[1, Column.FIRST_ROW] -= 3  # As jitter does.
    packing = size_packing(prepared.lengths, 100, 4, 2)
    [table] = pack(spans, packing)
    on_device = jax.device_put((DeviceCorpus.of(prepared, np.zeros((4, 12))), table))
    batch = jax.jit(raw_batch, static_argnums=(2, 3), static_argnames="ssl")(
        *on_device, common_grid([packing]), Compute(), ssl=True
    )
    for utterance, _, length, _, _, tile, *_ in table[:4]:
        frames = SILENCE - 3 * (utterance == 1) + np.arange(length)
        got = lane_after_lane(batch.speech)[16 * tile :][:length]
        assert np.array_equal(got, np.c_[frames, 3 * frames])
    assert len(prepared.ssl.layers[0]) < len(prepared.frames) / 2 + 5
    training = np.concatenate([SILENCE + np.arange(n) for n in prepared.lengths[:2]])
    statistics = ssl_statistics(prepared, np.arange(2))
    assert statistics["ssl_mean"][0] == pytest.approx(training.mean(), abs=1.5)
    assert statistics["ssl_scale"][1] == pytest.approx(3 * training.std(), rel=0.05)


def test_extraction_resumes_and_then_needs_no_model(extract):
    calls = []

    class Interrupted(Spectrogram):
        def __call__(self, audio, frames):
            calls.append(self.layers)
            if len(calls) == 3:
                raise KeyboardInterrupt
            return super().__call__(audio, frames)

    with pytest.raises(KeyboardInterrupt):
        extract(Interrupted, "resumed")
    resumed = extract(Interrupted, "resumed").ssl
    assert len(calls) == 5
    assert np.array_equal(resumed.layers, extract(Spectrogram, "unbroken").ssl.layers)
    assert np.array_equal(extract(None, "resumed", (3,)).ssl.layers[0], resumed.layers[1])
    extract(Interrupted, "resumed", (1, 2))
    assert calls[5:] == [(2,)] * 4


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"need torch. Run pip install 'aai-jax\[ssl\]'"):
        SpeechModel(SelfSupervised())


@pytest.mark.parametrize("family", ["Wav2Vec2", "Hubert", "WavLM"])
@pytest.mark.parametrize("large", [False, True])
def test_layers_are_the_whole_models_hidden_states(tmp_path, family, large):
    torch, transformers = map(pytest.importorskip, ("torch", "transformers"))
    config = getattr(transformers, f"{family}Config")(
        hidden_size=16,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=[8] * 7,
        do_stable_layer_norm=large,
        feat_extract_norm="layer" if large else "group",
    )
    whole = transformers.AutoModel.from_config(config).eval()
    whole.save_pretrained(tmp_path)
    audio = make_utterance(frames=50).audio
    # Windows of 400 samples, centred on every second frame.
    padded = np.pad((audio - audio.mean()) / audio.std(), 200, mode="reflect")
    with torch.no_grad():
        states = whole(torch.from_numpy(padded[None]), output_hidden_states=True).hidden_states
    for layers in (1, 2), (3,):
        model = SpeechModel(SelfSupervised(model=str(tmp_path), layers=layers))
        assert len(model._network.encoder.layers) == layers[-1]
        for layer, got in zip(layers, model(20 * audio + 1, slice(0, 100)), strict=True):
            wanted = states[layer][0].numpy()
            assert at_frames(got, np.arange(0, 102, 2)) == pytest.approx(wanted, abs=0.01)
    with pytest.raises(InputError, match="has no layer 4"):
        SpeechModel(SelfSupervised(model=str(tmp_path), layers=(4,)))
    (tmp_path / "model.safetensors").write_text("cut short")
    with pytest.raises(InputError, match="neither a folder with a speech model"):
        SpeechModel(SelfSupervised(model=str(tmp_path), layers=(1,)))
