"""JSON records that hold a text: those of doccano, Label Studio, Prodigy, spaCy and their like."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from reprlib import repr as brief
from typing import Any

from padless.errors import DataError
from padless.tagging.formats.guess import heuristics
from padless.tagging.formats.guess.tokenized_json import has_token_list, is_tokenised
from padless.tagging.formats.json_records import JsonRecords
from padless.tagging.formats.json_sentences import is_prediction
from padless.tagging.formats.reader import ReadRequest
from padless.tagging.formats.spans.document import Document, DocumentReader
from padless.tagging.formats.spans.offsets import Annotation
from padless.tagging.formats.tokenizers import Place

Record = dict[str, Any]

# Lists of names, as in `clues`.
SPAN_LISTS = "entities span label ent annotation"
PARTS = {
    "start": "startchar startoffset charstart start begin",
    "end": "endchar endoffset charend end stop",
    "pair": "span offset",
    "type": "label type entitytype entitygroup tag category entity",
    "quote": "text mention name word surface",
}
SAMPLE = 1000  # records


def first_records(json: JsonRecords, head: str) -> list[Record]:
    found = []
    with suppress(DataError):  # the head may end inside a record
        for _, record in islice(json.records(head, 1), SAMPLE):
            found += _unwrapped(record)
    return [record for record in found if isinstance(record, dict)]


def holds_texts(request: ReadRequest, records: list[Record]) -> bool:
    """Whether these are texts with spans or, if such are wanted, texts to tag."""
    if not records:
        return False
    first, key = records[0], _text_key(request, records[0])
    if request.texts and key and is_prediction(first):
        return True
    if is_tokenised(request, records) or (key is None and has_token_list(request, first)):
        return False
    if any(_span_keys(record) or _is_task(record) for record in records):
        return request.tagged or not has_token_list(request, first)
    if key is None or has_token_list(request, first):
        return False
    if request.tagged:
        return any(map(_empty_lists, records))
    named = request.options.token_column or heuristics.is_named(key, heuristics.TEXT_NAMES)
    return request.texts and bool(named) and not heuristics.is_named(key, "token word")


class ExportReader(DocumentReader):
    format, takes = "spans", ("token_column", "tag_column")

    def __init__(self, request: ReadRequest, json: JsonRecords, records: list[Record]) -> None:
        super().__init__(request)
        self.json, first = json, records[0] if records else {}
        self.text_key = _text_key(request, first)
        if self.text_key is None:
            keys = ", ".join(k for k, value in _holder(first).items() if isinstance(value, str))
            advice = f"token_column= takes one of {keys}" if keys else 'expected {"text": ...}'
            raise request.error(1, f"can't tell which key holds the text; {advice}")
        if (
            request.tagged
            and has_token_list(request, first)
            and self.options.input_format != "spans"
        ):
            cause = "these records have tokens and no tags, so their offsets may count tokens"
            raise request.error(1, f"{cause}. If they count characters, set input_format=spans")
        self.span_key = self._span_key(records) if request.tagged else None
        self.details |= {"text key": self.text_key, "span key": self.span_key or "none"}

        # Label Studio's JSON-MIN has a record for each annotation, or for a task that has none.
        tasks = [str(record.get("id")) for record in records if record.get("annotation_id")]
        self.is_minimal = bool(tasks) and any("annotator" in record for record in records)
        if request.tagged and self.is_minimal and len(set(tasks)) < len(tasks):
            self.notices.append(
                "some tasks have several annotations, and each is read. Of Label Studio's full "
                "JSON, one is read for each task"
            )

    def _span_key(self, records: list[Record]) -> str | None:
        """None if the first records have no spans; then each record's own list is taken."""
        keys = list(dict.fromkeys(key for record in records for key in _span_keys(record)))
        if (wanted := self.options.tag_column) is not None:
            named = [k for r in records for k in r if k.casefold() == str(wanted).casefold()]
            if not named or _is_task(records[0]):
                advice = f"the spans are in {', '.join(keys)}" if keys else "leave it out"
                raise self.request.error(1, f"tag_column={wanted} matches no key; {advice}")
            return named[0]
        if records and is_prediction(records[0]):
            return "entities"  # what `predict` added to a record that may have spans of its own
        # A system that found nothing leaves an empty list, perhaps beside the gold spans.
        keys += [key for r in records[:1] if keys for key in _empty_lists(r) if key not in keys]
        if len(keys) > 1:
            cause = f"{' and '.join(keys)} may each hold the spans; choose one with tag_column="
            raise self.request.error(1, cause)
        return keys[0] if keys else None

    def split(self, text: str, line: int) -> tuple[str, str]:
        return self.json.split(text, line)

    def documents(self, text: str, line: int) -> Iterator[Document]:
        for number, outer in self.json.records(text, line):
            for record in _unwrapped(outer):
                if not isinstance(record, dict) or self.text_key not in _holder(record):
                    cause = f"this record lacks {self.text_key!r}, which the first one has"
                    raise self.request.error(number, cause)
                content = _holder(record)[self.text_key]
                if not isinstance(content, str | None):
                    cause = f"{self.text_key!r} must be a string, not {brief(content)}"
                    raise self.request.error(number, cause)
                if self.request.texts:
                    yield Document(content or "", number, fields=record)
                elif (
                    items := self._items(record, number) if self.request.tagged else []
                ) is not None:
                    name = f"record {brief(record.get('id', content))}"
                    marks = [mark for item in items for mark in self._marks(item, number, name)]
                    tokens = self._tokens(record, content or "", number)
                    document = self.document(content or "", number, marks, tokens)
                    document.whole = self._whole_of(_holder(record))
                    yield document

    def _whole_of(self, record: Record) -> str | None:
        keys = [key for key, value in record.items() if isinstance(value, str | int)]
        at = heuristics.find_name(keys, "docid documentid articleid")
        return None if at is None else str(record[keys[at]])

    def _tokens(self, record: Record, text: str, line: int) -> list[Place] | None:
        """Prodigy's. They are found by their text, so it doesn't matter how their offsets count."""
        if self.options.tokenizer or not isinstance(record.get("tokens"), list):
            return None
        places, end = [], 0
        for token in record["tokens"]:
            word = token.get("text") if isinstance(token, dict) else token
            if not isinstance(word, str) or (start := text.find(word, end)) < 0:
                cause = f"the token {brief(token)} is not in the text"
                raise self.request.error(line, f"{cause}; tokenizer=treebank ignores the tokens")
            places.append((start, end := start + len(word)))
        return places

    def _items(self, record: Record, line: int) -> list | None:
        """The record's spans, or None if nobody has accepted any answer for it."""
        if _is_rejected(record) or (self.is_minimal and not record.get("annotation_id")):
            self.counts["unaccepted"] += 1
            return None
        if _is_task(record):
            annotated = self._of_task(record, line)
            if annotated is None or not is_prediction(record):
                return annotated
        others = [] if self.span_key in record or self.options.tag_column else _span_keys(record)
        if len(others) > (self.span_key is None):
            cause = f"the spans are in {' and '.join(others)} here, unlike above"
            raise self.request.error(line, f"{cause}; choose one key with tag_column=")
        key = others[0] if others else self.span_key
        items = record.get(key or "") or []
        if not isinstance(items, list):
            cause = f'{key!r} must be a list of offsets with labels, as in [[0, 4, "LOC"]]'
            raise self.request.error(line, f"{cause}, not {brief(items)}")
        self.counts["rejected"] += sum(map(_is_rejected, items))
        return [item for item in items if not _is_rejected(item)]

    def _of_task(self, task: Record, line: int) -> list | None:
        """Label Studio's full export has each annotator's work, and more in it than spans."""
        try:
            done = task.get("annotations") or task.get("completions") or []
            done = [answer for answer in done if not answer.get("was_cancelled")]
            self.counts["unaccepted"] += not done
            self.counts["annotated twice"] += len(done) > 1
            if not done:
                return None
            chosen = max(reversed(done), key=lambda answer: bool(answer.get("ground_truth")))
            regions = [found for found in chosen["result"] if "start" in found.get("value", {})]
            labelled = {found.get("id") for found in regions if "labels" in found["value"]}
            # A comment or a choice on a span has that span's id.
            return [
                r["value"] for r in regions if "labels" in r["value"] or r.get("id") not in labelled
            ]
        except (AttributeError, LookupError, TypeError):
            cause = "expected annotations as Label Studio exports them, each with a result"
            raise self.request.error(line, cause) from None

    def _marks(self, item: Any, line: int, record: str) -> list[Annotation]:
        parts = _parts(item)
        place = [_whole(offset) for offset in parts.get("pair", ())]
        types = parts["type"] if isinstance(parts.get("type"), list) else [parts.get("type")]
        if len(place) != 2 or None in place or not all(type(t) in (str, int) for t in types):
            cause = f"{record}: a span needs two offsets, in whole numbers, and a label"
            raise self.request.error(line, f"{cause}, unlike {brief(item)}")
        quote = parts["quote"] if isinstance(parts.get("quote"), str) else None
        return [
            Annotation([(place[0], place[1])], str(t), quote, line, record) for t in types or [""]
        ]


def _unwrapped(record: Any) -> list:
    """spaCy's `[text, {"entities": ...}]` as one object. Some tools put all such in an object."""
    match record:
        case [str(text), dict(others)]:
            return [{"text": text, **others}]
        case [str(text), [] | [[int(), int(), str()], *_] as entities]:
            return [{"text": text, "entities": entities}]
        case {"annotations": [[str(), dict()] | None, *_] as pairs}:
            return [inner for pair in pairs if pair is not None for inner in _unwrapped(pair)]
    return [record]


def _is_rejected(item: Any) -> bool:
    """Prodigy's answer, to a record or to one span."""
    return isinstance(item, dict) and item.get("answer") in ("reject", "ignore")


def _is_task(record: Record) -> bool:
    return isinstance(record.get("data"), dict) and bool(
        record.keys() & {"annotations", "completions", "predictions"}
    )


def _holder(record: Record) -> Record:
    return record["data"] if _is_task(record) else record


def _text_key(request: ReadRequest, record: Record) -> str | None:
    keys = [key for key, value in _holder(record).items() if isinstance(value, str | None)]
    if wanted := request.options.token_column:
        return next((key for key in keys if key.casefold() == str(wanted).casefold()), None)
    named = heuristics.find_name(keys, heuristics.TEXT_NAMES)
    return keys[named] if named is not None else keys[0] if len(keys) == 1 else None


def _empty_lists(record: Record) -> list[str]:
    """The keys that are named like lists of spans, and have none."""
    return [key for key, value in record.items() if value == [] and _is_list(key)]


def _span_keys(record: Record) -> list[str]:
    """A list of spans is known by its name, or by its first item."""

    def holds_spans(key: str, value: Any) -> bool:
        if isinstance(value, dict):  # refused later, with the form that is wanted
            return _is_list(key) and any(isinstance(v, dict | list) for v in value.values())
        if not (isinstance(value, list) and value and isinstance(value[0], dict | list)):
            return False
        parts = _parts(value[0])
        if key in ("tokens", "sentences"):
            return False
        is_labelled = isinstance(parts.get("type"), str | list)
        return _is_list(key) or (is_labelled and type([*parts.get("pair", ()), None][0]) is int)

    return [] if _is_task(record) else [k for k, v in record.items() if holds_spans(k, v)]


@lru_cache(maxsize=1000)
def _is_list(key: str) -> bool:
    return heuristics.is_named(key, SPAN_LISTS)


def _parts(item: Any) -> dict[str, Any]:
    """A span's `pair` of offsets, `type` and `quote`, as far as it has them."""
    if isinstance(item, list) and len(item) > 2:  # of two strings, either may be the label
        is_clear = not any(isinstance(extra, str) for extra in item[3:])
        return {"pair": item[:2], "type": item[2] if is_clear else None}
    if not isinstance(item, dict):
        return {}
    parts = {part: item[key] for part, key in _keys_of_parts(tuple(item)).items()}
    if "start" in parts or not isinstance(parts.get("pair"), list):
        parts["pair"] = [parts.get("start"), parts.get("end")]
    return parts


@lru_cache(maxsize=1000)
def _keys_of_parts(keys: tuple[str, ...]) -> dict[str, str]:
    found = {part: heuristics.find_name(keys, names) for part, names in PARTS.items()}
    return {part: keys[at] for part, at in found.items() if at is not None}


def _whole(offset: Any) -> Any:
    """pandas and spreadsheets turn 5 into 5.0 or "5"."""
    number = re.fullmatch(r"(-?[0-9]{1,12})(\.0)?", str(offset))
    return number and int(number[1])
