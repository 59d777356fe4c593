_target_: padless.model.encoder.BiGRU
hidden_size: 200  # per direction
num_layers: 1
dropout: 0.33  # between layers
