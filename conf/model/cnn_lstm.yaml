defaults:
  - _self_
  - encoder: lstm
  - head: softmax

_target_: padless.TaggingModule  # or a subclass of yours

dropout: 0.33  # before and after the encoder
miss_cost: 0.0  # for entities: above 0, a missed entity costs more than a false one, so recall rises

embedder:  # a size of 0 leaves that part out
  _target_: padless.model.embedder.Embedder
  word_size: 100  # the word embedding
  char_size: 30  # the character embedding
  char_filters: 50  # the output size of the character CNN
  char_width: 3  # its kernel size
  feature_size: 50  # the embedding of prefixes, suffixes, shape and gazetteers
  pretrained_size: 150  # pretrained vectors, if any, are projected to this
  word_dropout: 0.5  # d: a word seen n times is replaced by "unknown" with probability d / (d + n)
  pretrained_dropout: 0.2

inputs:  # only with data.feature_columns or a transformer
  _target_: padless.model.inputs.TokenInputs
  column_size: 32  # the embedding size of each feature column
  transformer_size: 256  # a transformer's vectors are projected to this
  transformer_dropout: 0.3
