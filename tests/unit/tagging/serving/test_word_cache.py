"""The compiled predictor's cache of the first layer's input projection for each word."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from untrained_taggers import TEXT, is_compiled, make_tagger

from padless.nn.kernels import library
from padless.tagging.corpus import features
from padless.tagging.serving import word_cache
from padless.tagging.serving.compiled_predictor import CompiledPredictor

pytestmark = pytest.mark.skipif(not library.instruction_set, reason="the kernels aren't built")


def test_a_word_is_projected_once_across_calls(monkeypatch):
    tagger, projected, project = make_tagger(), [], CompiledPredictor._project
    monkeypatch.setattr(
        CompiledPredictor,
        "_project",
        lambda self, *a, **k: projected.append(a[1]) or project(self, *a, **k),
    )
    tagger.tag([["a", "b", "a"]])
    tagger.tag([["b", "a"]])
    tagger.tag([["c", "a"]])
    assert projected == [["a", "b"], ["c"]]


@pytest.mark.parametrize("length", [1, 500])
def test_the_cache_stays_within_its_word_and_character_limits(length, monkeypatch):
    roomy = make_tagger()
    monkeypatch.setattr(word_cache, "MAX_WORDS", 40)
    tagger = make_tagger()
    for number, count in enumerate([3, 30, 30, 100, 5, *[1] * 50]):  # 100 exceed the limit
        sentences = [["the", *(f"{number}.{n}".ljust(length, "x") for n in range(count))]]
        assert tagger.tag(sentences) == roomy.tag(sentences)
        page = tagger._selection.predictor.cache._page
        assert page.table.shape[1] == 40
        assert sum(map(len, page.row_of)) <= 40 * word_cache.CHARACTERS_PER_ROW


def test_a_very_long_word_is_not_kept_in_the_word_shape_cache():
    tagger = make_tagger()
    features._shorten_runs.cache_clear()
    tagger.tag([["a1" * 500, "b2"]])
    assert features._shorten_runs.cache_info().currsize == 1


def test_threads_can_share_a_tagger_while_its_cache_is_replaced(monkeypatch):
    expected = make_tagger("bio").tag(TEXT * 10)
    monkeypatch.setattr(word_cache, "MAX_WORDS", 50)
    tagger = make_tagger("bio")
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda tokens: tagger.tag([tokens])[0], TEXT * 10)) == expected


def test_a_pickled_or_copied_tagger_does_not_include_the_cache():
    tagger = make_tagger()
    expected = tagger.tag([*TEXT, ["private-word"]])
    assert b"private-word" not in pickle.dumps(tagger)
    for twin in (pickle.loads(pickle.dumps(tagger)), copy.deepcopy(tagger), copy.copy(tagger)):
        assert twin.tag(TEXT) == expected[:-1] and is_compiled(twin)
        assert twin._selection is not tagger._selection
