# One NVIDIA GPU.
defaults: [default, _self_]

accelerator: cuda
