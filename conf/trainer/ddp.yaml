# Two GPUs, or two CPU processes where there is no GPU. Set trainer.devices for more.
defaults: [default, _self_]

devices: 2
