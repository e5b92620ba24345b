import numpy as np
import pytest

from aai_jax.corpus.utterance import Phone
from aai_jax.fricatives.phones import FRICATIVES, fricative_of_frames


def found(labels):
    phones = [Phone(label, i / 100, (i + 1) / 100) for i, label in enumerate(labels.split())]
    return "".join(FRICATIVES[n] for n in fricative_of_frames(phones, len(phones)) if n >= 0)


@pytest.mark.parametrize(
    "labels",
    [
        "sp F V TH DH S Z SH ZH T D AH0 CH HH sp",
        "sil F_B V_I TH_E DH_S S_B Z_I SH_I ZH_I T_I D_I AH0_E spn",
        "sil breath f v th dh s z sh zh t d uh ch h @",
        "# f v T D s z S Z t d V tS dZ @ OI #",
        "f v θ ð s\N{MODIFIER LETTER TRIANGULAR COLON} z ʃ ʒ t d ʌ tʃ",
        "F V Th Dh S Z Sh Zh T D Ah x",
    ],
)
def test_each_phone_set_gives_the_same_fricatives(labels):
    assert found(labels) == "fvθðszʃʒ"


def test_capitals_alone_are_arpabet():
    assert found("sp S T sp") == "s"


def test_a_frame_belongs_to_the_label_that_starts_at_it():
    phones = [Phone("s", -1, 0.02), Phone("f", 0.07, 0.095), Phone("v", 0.11, np.inf)]
    assert fricative_of_frames(phones, 12).tolist() == [4, 4, -1, -1, -1, -1, -1, 0, 0, 0, -1, 1]
