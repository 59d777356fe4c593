"""Small taggers with random weights, for the tests of the two predictors."""

from dataclasses import replace
from functools import cache

import torch
from taggers import sample

import padless
from padless import Sentence, Vocabulary
from padless.model.embedder import Embedder
from padless.model.encoder import BiLSTM
from padless.model.heads import Softmax
from padless.model.network import Network
from padless.tagging.corpus.corpus import Corpus
from padless.tagging.pretrained.vectors import WordVectors
from padless.tagging.saved.folder import ModelSpec
from padless.tagging.serving.torch_predictor import TorchPredictor

TEXT = [sentence.tokens for sentence in sample("test")]


@cache
def vocabulary_of(kind):
    sentences = sample(column="upos" if kind == "plain" else "ner")[:80]
    if kind == "bare":
        sentences = [Sentence(s.tokens, [tag.split("-")[-1] for tag in s.tags]) for s in sentences]
    lists = [f"gazetteer:{name}:whole" for name in "abc"]
    listed = {word.lower(): lists[n % 3 :] for n, word in enumerate(TEXT[0] + TEXT[1])}
    vocabulary = Vocabulary().grown(Corpus.from_sentences(sentences), gazetteers=listed)
    table = torch.randn(20, 5, generator=torch.Generator().manual_seed(0))
    return replace(vocabulary, vectors=[WordVectors(table, list(vocabulary.words)[:20])])


def make_tagger(kind="plain", head=Softmax, encoder=BiLSTM, hidden=5, layers=1, **sizes):
    vocabulary = vocabulary_of(kind)
    torch.manual_seed(0)
    small = {"word_size": 4, "char_size": 3, "char_filters": 4, "feature_size": 4}
    embedder = Embedder(**vocabulary.input_sizes, **small | {"pretrained_size": 3} | sizes)
    legal = vocabulary.tags.legal()
    legal = None if legal is None else torch.from_numpy(legal)
    head = head(2 * hidden, len(vocabulary.tags), legal)
    for weight in head.parameters():
        torch.nn.init.normal_(weight)
    network = Network(embedder, encoder(embedder.output_size, hidden, layers), head, 0.5)
    return padless.Tagger(ModelSpec({}, vocabulary, {}), network)


def with_torch_predictor(tagger):
    """Return a tagger with the same network that always uses the PyTorch predictor."""
    twin = padless.Tagger(tagger.blueprint, tagger.network)
    twin._selection.predictor = TorchPredictor(tagger.network, tagger.blueprint.vocabulary)
    return twin


def is_compiled(tagger):
    return "on the compiled predictor" in repr(tagger)
