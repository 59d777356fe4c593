_target_: torch.optim.AdamW
_partial_: true
lr: 0.003
betas: [0.9, 0.99]
weight_decay: 0.01
