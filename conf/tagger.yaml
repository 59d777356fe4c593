# The tagger's own settings. A model or a DataModule of your own doesn't use them.
vocabulary:
  min_count: 1  # words seen less often in training get no vector of their own
  spelling_features: true  # prefixes, suffixes and shape
  gazetteers: []  # files with one name a line

vectors:  # frozen pretrained vectors; each key takes one source or a list
  file: null  # a GloVe, word2vec or fastText text file
  model: null  # a Hugging Face model's name or folder, for its subword table
  max_words: null  # read only the first words of a file

transformer:  # vectors for each word in its sentence. Needs: pip install ".[transformers]"
  model: null  # a Hugging Face encoder's name or folder
  lr: null  # its own rate, such as 2e-5. Without one it is frozen, and reads each corpus once
  layer_groups: null  # 3: a word gets the mean of each group of layers, side by side

# Update only the batch's rows of the word and feature tables. auto does, with Adam or AdamW on a CPU.
lazy_adam: auto  # true or false

metrics: {}  # more scores, each a torchmetrics class: name: {_target_: ...}

init_from: null  # a run folder, model or checkpoint to fine-tune
trust_code: false  # let init_from build modules from outside this package
