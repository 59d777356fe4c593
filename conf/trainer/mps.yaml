# Apple silicon's GPU.
defaults: [default, _self_]

accelerator: mps
