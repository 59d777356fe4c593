defaults:
  - _self_
  - encoder: lstm
  - head: softmax

_target_: padless.TaggingModule  # or a subclass of yours

dropout: 0.33  # before and after the encoder
miss_cost: 0.0  # for entities: above 0, missing one costs more than inventing one, so recall rises

embedder:  # a size of 0 leaves that part out
  _target_: padless.model.embedder.Embedder
  word_size: 100
  char_size: 30
  char_filters: 50
  char_width: 3
  feature_size: 50
  pretrained_size: 150  # pretrained vectors, if any, are projected to this
  word_dropout: 0.5  # a word seen n times passes as unknown with probability d / (d + n)
  pretrained_dropout: 0.2

inputs:  # only with data.feature_columns or a transformer
  _target_: padless.model.inputs.TokenInputs
  column_size: 32  # of each feature column's vectors
  transformer_size: 256  # a transformer's vectors are projected to this
  transformer_dropout: 0.3
