# Your own files: data=files data.train=FILE. The other datasets extend this one.
_target_: padless.TaggingData  # or a subclass of yours

train: null  # a file, a folder, a pattern or a list
val: null  # if null, part of train is held out
test: null
train_tags: null  # only if the tags are in a file of their own
val_tags: null
test_tags: null
corpus: null  # a named corpus, in $PADLESS_DATA/NAME/; see ud_ewt.yaml

feature_columns: null  # other columns to read as inputs: [pos]
ignore_tag: null  # marks unlabelled tokens, such as _ or -100; they are not in the loss or the scores
entity_swaps: 0  # copy each training sentence with entities this often, with other entities in their place

folds: null  # cross-validation: train is cut into this many parts
fold: null  # the part that is the test split, from 0: -m data.folds=5 data.fold=0,1,2,3,4
val_fraction: 0.1  # how much of train is held out when val is null
split_seed: 0  # separate from `seed`, so that every job of a sweep holds out the same sentences
num_workers: 0  # a batch takes about a millisecond to make, so workers help only with a GPU

# How the files are read. null means: detect it from the content. docs/formats.md explains each.
scheme: null  # how tags mark entities, such as bio; see docs/data.md
input_format: null
token_column: null
tag_column: null  # or several, with a head each: [upos,xpos,feats]
sentence_column: null
separator: null
header: null
encoding: null
tag_names: null
max_line_length: null
max_token_length: null
max_sentence_length: null
max_json_depth: null
offset_unit: null

# How raw text is split into sentences and tokens. The saved model remembers these.
language: null  # en
tokenizer: null  # treebank, whitespace, characters or spacy:LANG
line_breaks: null  # auto, space or sentence
