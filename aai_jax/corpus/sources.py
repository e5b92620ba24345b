"""Where the published corpora come from, and on what terms."""

from pathlib import Path
from typing import NamedTuple

DOWNLOADS = Path("data")  # Each corpus has a folder of its name in it, by default.


class Source(NamedTuple):
    terms: str
    address: str = ""  # Of the folder that holds `files`. Empty if a program may not fetch them.
    files: tuple[str, ...] = ()
    licence: str = ""  # The file that states it, which is fetched and shown first.
    part: str = ""  # The one folder that is wanted from a zip archive.


SOURCES = {
    "mocha-timit": Source(
        "MOCHA-TIMIT (Alan Wrench, Queen Margaret University College) is for research, educational "
        "and individual use. Its licence file stays with the data, and changes must be marked.",
        "https://data.cstr.ed.ac.uk/mocha",
        ("mocha-timit.txt", "fsew0_v1.1.tar.gz", "msak0_v1.1.tar.gz", "maps0.tar.gz"),
        licence="LICENCE.txt",
    ),
    "usc-timit": Source(
        "USC-TIMIT (Narayanan et al. 2014) is under CC BY 4.0: credit its authors, and say what "
        "you changed. See https://creativecommons.org/licenses/by/4.0/",
        "https://zenodo.org/records/19422914/files",
        ("USC-TIMIT.zip",),
        part="USC-TIMIT/EMA/",
    ),
    "hprc": Source(
        "HPRC (Tiede et al. 2017) is fetched by hand. It was at "
        "https://yale.app.box.com/s/cfn8hj2puveo65fq54rp1ml2mk7moj3h, which may no longer answer; "
        "if so, ask its authors at Haskins Laboratories. Unpack it, and give its folder as --data."
    ),
    "mngu0": Source(
        "mngu0 (Richmond, Hoole and King 2011) is given on request, and may not be passed on. Ask "
        "as https://homepages.inf.ed.ac.uk/korin/site/research/mngu0/ says, for the packages "
        "ema_basic, wav_16kHz and lab. Unpack them into one folder, and give that as --data."
    ),
    "spire-ema": Source(
        "SPIRE-EMA is at https://huggingface.co/datasets/SpireLab/SPIRE_EMA_CORPUS, under CC BY "
        "4.0. aai-jax has no reader for it, as its files do not name their columns or axes. Save "
        "each ema_raw as .npy beside its audio, and describe that as your own corpus."
    ),
}
