_target_: padless.model.cnn_encoder.DilatedCNN
hidden_size: 200  # channels
kernel_size: 3
dilations: [1, 2, 4, 1]  # one for each layer
dropout: 0.2  # on each layer's output
