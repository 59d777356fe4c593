# The tagger's own settings. A model or a DataModule of your own doesn't use them.
vocabulary:
  min_count: 1  # words seen less often in training get no embedding of their own
  spelling_features: true  # prefixes, suffixes and shape
  gazetteers: []  # files with one name a line

vectors:  # frozen pretrained vectors; each key takes one source or a list
  file: null  # a GloVe, word2vec or fastText text file
  model: null  # a Hugging Face model's name or folder, for its subword embedding table
  max_words: null  # read only this many words from the top of a file

transformer:  # vectors for each word in its sentence. Needs: pip install ".[transformers]"
  model: null  # a Hugging Face encoder's name or folder
  lr: null  # the learning rate for fine-tuning it, such as 2e-5; null keeps it frozen
  layer_groups: null  # null means 3: the layers are averaged in this many groups, then concatenated

# Update only the embedding rows that a batch uses. auto means true with Adam or AdamW on a CPU.
lazy_adam: auto  # true or false

metrics: {}  # more scores, each a torchmetrics class: name: {_target_: ...}

init_from: null  # a run folder, model or checkpoint to fine-tune
trust_code: false  # let init_from build modules from outside this package
