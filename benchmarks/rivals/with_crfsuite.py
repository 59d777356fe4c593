"""A linear CRF on eight plain features: with_crfsuite.py FOLDER PROCESSES [tags-alone]"""

import sys
import time
from functools import cache

import pycrfsuite
from common import in_processes, load, serve_tagging

FOLDER, PROCESSES, *TAGS_ALONE = sys.argv[1:]
MODEL = f"{FOLDER}/crfsuite.model"


def features(words: list[str]) -> list[list[str]]:
    lower = ["<s>", *map(str.lower, words), "</s>"]
    return [
        [
            "w=" + key,
            "s3=" + key[-3:],
            "s2=" + key[-2:],
            "p2=" + key[:2],
            "title" if word.istitle() else "upper" if word.isupper() else "other",
            "letters" if word.isalpha() else "digits" if word.isdigit() else "mixed",
            "-1=" + before,
            "+1=" + after,
        ]
        for word, before, key, after in zip(words, lower, lower[1:], lower[2:], strict=False)
    ]


def train() -> float:
    start = time.perf_counter()
    trainer = pycrfsuite.Trainer("l2sgd", {"c2": 0.1, "max_iterations": 15}, verbose=False)
    for words, tags in load(FOLDER, "train"):
        trainer.append(features(words), tags)
    trainer.train(MODEL)
    return time.perf_counter() - start


@cache
def model() -> pycrfsuite.Tagger:
    tagger = pycrfsuite.Tagger()
    tagger.open(MODEL)
    return tagger


def tag(sentences: list[list[str]]) -> list[tuple[list[str], list[float]]]:
    tagger, answers = model(), []
    for words in sentences:
        tags = tagger.tag(features(words))
        answers.append(
            (tags, [] if TAGS_ALONE else [*map(tagger.marginal, tags, range(len(tags)))])
        )
    return answers


if __name__ == "__main__":
    tagger = in_processes(tag, int(PROCESSES))
    serve_tagging(FOLDER, lambda: tagger, train=train)
