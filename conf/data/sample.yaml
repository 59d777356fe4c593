defaults: [files, _self_]

corpus:
  name: sample
  credit: >-  # for the model's card
    Built in and model-labelled: for first runs and tests, not for judging quality.
  files:
    train: {name: train.tsv}
    val: {name: val.tsv}
    test: {name: test.tsv}
tag_column: upos  # or ner
