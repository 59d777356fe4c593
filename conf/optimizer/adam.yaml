_target_: torch.optim.Adam
_partial_: true
lr: 0.003
betas: [0.9, 0.99]
