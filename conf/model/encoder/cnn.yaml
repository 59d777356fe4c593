_target_: padless.model.cnn_encoder.DilatedCNN
hidden_size: 200  # channels
num_layers: 4
kernel_size: 3
dilation_cycle: 3  # the dilations are 1, 2, 4, and then start again
dropout: 0.2  # on each layer's output
