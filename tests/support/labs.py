"""Descriptions of a lab's folder."""

import shutil

from aai_jax.corpus.description import FILE_NAME
from tools.lab_files import AXES, SIX

AG501_DESCRIPTION = f'files = "*.pos"\nspeaker = "demo"\n{AXES}prompts = {{ 23 = "Hello" }}\n{SIX}'


def describe(folder, text):
    (folder / FILE_NAME).write_text(text, "utf-8")
    return folder


def described_copy(source, folder, text):
    for path in source.iterdir():
        shutil.copyfile(path, folder / path.name)
    return describe(folder, text)
