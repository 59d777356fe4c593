"""Small data with two tag columns, `upos` and `ner`, and the feature column `odd`."""

from taggers import sample

import padless

COLUMNS = {"tag_column": ["upos", "ner"], "feature_columns": ["odd"]}


def write_three_columns(folder):
    """Write train.tsv and val.tsv in `folder`, and return the overrides that select them.

    The column `odd` is Y for a word with an odd number of characters, and N for any other.
    """
    for split, size in {"train": 60, "val": 20}.items():
        rows = ["word\tupos\tner\todd"]
        for sentence in sample(split, ["upos", "ner"])[:size]:
            words = zip(sentence.tokens, *sentence.columns.values(), strict=True)
            rows += [*("\t".join([*word, "NY"[len(word[0]) % 2]]) for word in words), ""]
        (folder / f"{split}.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")
    return ["data=files", f"data.train={folder}/train.tsv", f"data.val={folder}/val.tsv"]


def read_val(folder):
    """Read the sentences of the val.tsv in `folder`."""
    return list(padless.read(folder / "val.tsv", **COLUMNS))


def three_column_data(folder, **options):
    """Write the files, and return their `TaggingData`. The val file is the test split too."""
    write_three_columns(folder)
    paths = [folder / f"{split}.tsv" for split in ("train", "val", "val")]
    return padless.TaggingData(*paths, **COLUMNS, **options)
