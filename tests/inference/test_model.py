import itertools
import shutil

import huggingface_hub
import numpy as np
import pytest
import soundfile
import soxr

from aai_jax import InputError, load_model
from aai_jax.corpus.utterance import Phone
from aai_jax.features.front_end import analyse
from aai_jax.features.pauses import Span
from aai_jax.inference import network
from aai_jax.inference.layout import Layout
from aai_jax.inference.trajectories import Trajectories
from tests.support.speech import MODEL, sentence, tiny_model

SILENCE = np.zeros(16000, "f4")


def invert(*parts, **options):
    return tiny_model().invert(np.concatenate(parts), 16000, **options)


def difference(part, whole, offset=0):
    """On the frames that are valid in both, as a share of the movement."""
    frames = np.flatnonzero(part.valid)
    frames = frames[whole.valid[frames + offset]]
    assert len(frames) > 0.95 * part.valid.sum()
    error = part.positions[frames] - whole.positions[frames + offset]
    return np.sqrt((error**2).mean()) / part.positions[frames].std(axis=0).mean()


@pytest.mark.parametrize(
    ("change", "rate", "offset"),
    [
        (lambda audio: soxr.resample(audio, 16000, 44100, "VHQ"), 44100, 0),
        (lambda audio: (soxr.resample(audio, 16000, 48000) * 2**15).astype("i2"), 48000, 0),
        (lambda audio: (audio * 2**15).astype(int).tolist(), 16000, 0),
        (lambda audio: audio / 10, 16000, 0),
        (lambda audio: np.pad(audio, 80000), 16000, 500),
    ],
)
def test_how_it_was_recorded_does_not_change_the_result(change, rate, offset):
    changed = tiny_model().invert(change(sentence()), rate)
    assert difference(invert(sentence()), changed, offset) < 0.03


def test_sentences_give_the_same_joined_as_apart():
    parts = [sentence(number) for number in range(12)]
    whole, offsets = invert(*parts), np.cumsum([0, *map(len, parts)]) // 160
    for part, offset in zip(parts, offsets, strict=False):
        assert difference(invert(part), whole, offset) < 0.03
    assert not whole.valid[offsets[1:-1]].any()
    steps = np.abs(np.diff(whole.positions, axis=0)).max(axis=1)
    assert steps[~(whole.valid[1:] & whole.valid[:-1])].max() < steps.max() / 2


def test_overlaps_are_cross_faded_and_pauses_bridged():
    spans, everything = [Span(0, 125), Span(75, 200), Span(249, 300)], np.ones(320, bool)
    outputs = [
        np.full((s.length, 1), value, "f4") for s, value in zip(spans, [0, 1, 2], strict=True)
    ]
    joined = Layout([[s] for s in spans], everything, everything).joined(enumerate(outputs), 1)
    assert joined[[0, 74, 125, 199, 249, 319], 0] == pytest.approx([0, 0, 1, 1, 2, 2])
    assert np.abs(np.diff(joined[:, 0])).max() == pytest.approx(0.02, abs=1e-3)


def test_a_plan_holds_each_utterance_once_within_its_room():
    lengths = np.random.default_rng(0).integers(5, 750, 700)
    batches = network.plan(lengths.tolist(), gap=4)
    assert sorted(itertools.chain(*batches)) == list(range(700))
    used = [(-(-(lengths[batch] + 4) // 16)).sum() for batch in batches]
    assert max(used) <= network.BATCH_TILES[-1] < 1.1 * np.mean(used)
    assert max(map(len, batches)) <= network.PLACES


def test_a_piece_too_short_to_trust_is_not_valid():
    word = sentence()[8000:11200]
    assert not invert(sentence(), SILENCE, word, SILENCE).valid[len(sentence()) // 160 :].any()
    with pytest.warns(UserWarning, match="No frame is valid"):
        assert np.isfinite(invert(SILENCE, word, SILENCE).positions).all()


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (np.zeros(0), "lasts only"),
        (np.ones(160), "lasts only"),
        (SILENCE, "silent"),
        (np.r_[SILENCE, np.nan], "NaN"),
        (np.random.default_rng(0).standard_normal(32000), "only noise"),
        (np.ones((2, 16000)), "axes are swapped"),
        (["a"], "give numbers"),
    ],
)
def test_unusable_audio_is_explained(audio, message):
    with pytest.raises(InputError, match=message):
        tiny_model().invert(audio, 16000)


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
def test_narrow_band_speech_is_refused_at_any_rate_unless_forced(rate):
    narrow = soxr.resample(soxr.resample(sentence(), 16000, 8000), 8000, rate)
    with pytest.raises(InputError, match=r"only about 4\.\d kHz"):
        tiny_model().invert((narrow * 2**12).astype("i2"), rate)
    assert tiny_model().invert(narrow, rate, force=True).valid.any()


def test_real_recordings_invert(samples):
    results = tiny_model().invert(samples)
    assert len(results) == 4
    assert all(1.2 < result.valid.sum() / 100 < 2.3 for result in results.values())


def test_a_folder_gives_what_can_be_inverted(tmp_path):
    soundfile.write(tmp_path / "good.flac", sentence(), 16000)
    (tmp_path / "bad.wav").touch()
    with pytest.warns(UserWarning, match="bad.wav: the file is empty"):
        assert list(tiny_model().invert(tmp_path)) == [tmp_path / "good.flac"]


def turns(other):
    parts = sentence(0), other[:24000], sentence(2)
    first, second, end = np.cumsum(list(map(len, parts))) / 16000
    return invert(*parts, intervals=[Phone("a", 0, first - 0.02), Phone("b", second + 0.02, end)])


def test_another_talker_changes_nothing_in_one_talkers_intervals():
    first, second = turns(sentence(5)), turns(sentence(7))
    assert not first.valid[len(sentence(0)) // 160 :][:150].any()
    assert difference(first, second) < 1e-3


def test_intervals_share_one_speaker_embedding(monkeypatch):
    model, predict, given = tiny_model(), network.predict, []
    monkeypatch.setattr(network, "predict", lambda *a: given.append(a[-1]) or predict(*a))
    turns(sentence(5))
    found = [analyse(sentence(n), 16000, model.description.front_end) for n in (0, 2)]
    features = [mfcc[start:end] for mfcc, start, end in found]
    own = network.embed_speakers(model.system, model.weights, features)
    assert given[0] == pytest.approx(np.average(own, 0, list(map(len, features))), abs=1e-2)
    plain, same, other = (
        predict(model.system, model.weights, features[:1], s)[0] for s in (None, own[0], -own[0])
    )
    assert same == pytest.approx(plain, abs=1e-4)
    assert other != pytest.approx(plain, abs=1e-2)


def test_a_labelled_vowel_is_inverted_within_its_sentence():
    vowel = invert(sentence(), intervals=[Phone("a", 0.6, 0.7)])
    assert np.flatnonzero(vowel.valid).tolist() == list(range(60, 71))
    assert difference(vowel, invert(sentence())) < 0.03


def test_one_talkers_single_words_are_normalised_together():
    words = [sentence(number)[6000:10800] for number in range(4)]
    intervals = [Phone("word", 1 + 1.3 * number, 1.3 + 1.3 * number) for number in range(4)]
    parts = [*itertools.chain(*((SILENCE, word) for word in words)), SILENCE]
    assert invert(*parts, intervals=intervals).valid.sum() > 100


@pytest.mark.parametrize("rate", [29.97, 50, 250])
def test_another_rate_samples_the_same_movement(rate):
    times = np.arange(200) / 100
    wave = np.where(times < 1.5, np.sin(20 * times), np.nan)
    found = Trajectories(times, ("a",), wave[:, None], times >= 0.5).at_rate(rate)
    assert np.diff(found.times) == pytest.approx(1 / rate)
    assert np.array_equal(found.valid, found.times >= 0.5)
    wanted = np.where(found.times <= 1.49, np.sin(20 * found.times), np.nan)
    assert found.positions[:, 0] == pytest.approx(wanted, abs=0.01, nan_ok=True)


def test_a_hub_name_is_downloaded_and_a_mistyped_path_is_not(monkeypatch, tmp_path):
    asked = []

    def download(name, revision, allow_patterns):
        asked.append((name, revision))
        if name != "lab/dp-vae":
            raise ConnectionError
        return str(MODEL)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(MODEL, "runs/first/model")
    for name in ("lab/dp-vae", "hf://lab/dp-vae@v2", "runs/first"):
        assert load_model(name).description.system == "DP-VAE"
    for name, message in {"lab/other": "Hub gave no such", "runs/typo": "WORKDIR/model"}.items():
        with pytest.raises(InputError, match=message):
            load_model(name)
    assert asked == [("lab/dp-vae", None), ("lab/dp-vae", "v2"), ("lab/other", None)]
