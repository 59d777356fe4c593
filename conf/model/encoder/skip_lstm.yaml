_target_: padless.model.encoder.SkipBiLSTM
hidden_size: 200  # per direction
num_layers: 1
dropout: 0.33  # after each layer
skip_size: 256  # of the layer that joins a token's context to its word
