_target_: regression.Data
data_dir: ${paths.data_dir}
sizes: {train: 48, val: 16}
batch_size: 8
num_workers: 0
stream: false
train: null
