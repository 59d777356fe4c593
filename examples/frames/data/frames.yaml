_target_: frames.FrameData
strategy: ${strategy}  # the one that strategy=pad, mask or pack chooses
size: 400  # training sequences
max_frames: 1024  # in a batch, on each device
num_workers: 0
