"""Train a model: `python train.py strategy=pack trainer.devices=2`, or `padless train`.

Hydra turns the command line into a config, and `src/padless/fit.py` trains with it. Read that next.
"""

import sys
from pathlib import Path

# This clone's code, whether or not the package is installed.
sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))

from padless.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
