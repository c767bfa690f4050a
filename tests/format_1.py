"""A tiny trained model with its data and exports, for tests that need one at once."""

import shutil
from pathlib import Path

MADE_IN = "/tmp/format1"


def unpack(folder):
    shutil.unpack_archive(Path(__file__).with_name("format_1.tar.xz"), folder)
    for manifest in folder.glob("data/manifest.*"):
        manifest.write_text(manifest.read_text().replace(MADE_IN, str(folder)))
    return folder
