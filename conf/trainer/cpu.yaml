# The CPU, even where there is a GPU.
defaults: [default, _self_]

accelerator: cpu
