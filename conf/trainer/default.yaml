# Any other argument of Lightning's Trainer works too: trainer.max_time=00:00:10:00
accelerator: auto
devices: 1  # above 1, train with DDP: on GPUs, or as CPU processes where there is no GPU
num_nodes: 1
precision: 32-true
max_epochs: 12
accumulate_grad_batches: 1
gradient_clip_val: 5.0
log_every_n_steps: 50
num_sanity_val_steps: 0
enable_progress_bar: true
