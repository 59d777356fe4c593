"""Time padless's tagging as the rivals' is timed: with_padless.py FOLDER RUN [no-compiler]"""

import sys

from common import Tag, serve_tagging

import padless
from padless.tagging.corpus import features


def open_tagger(run: str) -> Tag:
    """Load the tagger anew, so that its word cache is empty."""
    tagger = padless.load(run)
    features._shorten_runs.cache_clear()
    return lambda sentences: [tagged.tags for tagged in tagger.tag(sentences)]


if __name__ == "__main__":
    folder, run, *no_compiler = sys.argv[1:]
    if no_compiler:
        from padless.nn.kernels import library

        library.instruction_set = None
    serve_tagging(folder, lambda: open_tagger(run))
