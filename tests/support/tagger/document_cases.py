"""The sample files in `tests/unit/tagging/formats/documents`, and their expected results."""

import json

from helpers import ROOT

FOLDER = ROOT / "tests/unit/tagging/formats/documents"
CASES = {
    path.name.split(".")[0]: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(FOLDER.glob("*.expected.json"))
}


def file_of(name):
    return min(path for path in FOLDER.glob(f"{name}.*") if len(path.suffixes) == 1)
