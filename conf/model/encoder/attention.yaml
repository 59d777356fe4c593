_target_: padless.model.attention_encoder.SelfAttention
hidden_size: 128  # a multiple of num_heads
num_layers: 2
num_heads: 4
feedforward_size: 256
dropout: 0.1  # inside the layers
