"""The entry point of `python -m padless`, which is the same as the `padless` command."""

import sys

from padless.cli import main

if __name__ == "__main__":
    sys.exit(main())
