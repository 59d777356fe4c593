"""The training script: `python train.py strategy=pack trainer.devices=2`.

It does the same as the `padless train` command. Hydra turns the command line into a config, and
`src/padless/fit.py` runs the training. Read that file next.
"""

import sys
from pathlib import Path

# Import padless from this clone, even if another copy of the package is installed.
sys.path.insert(0, str(Path(__file__).resolve().parent / "src"))

from padless.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
