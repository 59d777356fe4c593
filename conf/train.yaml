# Change any key on the command line, or pick another file of a group: strategy=pad seed=1
defaults:
  - _self_
  - tagger  # tagger
  - data: sample
  - strategy: pack
  - batching: bucket  # tagger
  - model: cnn_lstm
  - optimizer: adamw  # tagger
  - scheduler: linear  # tagger
  - trainer: default
  - callbacks: default
  - logger: csv
  - experiment: null
  - sweep: null
  - debug: null
  - override hydra/job_logging: none

seed: 0

monitor:  # the validation metric that chooses the best weights, stops early and steers a search
  metric: val/score  # for the tagger: F1 for entities, and accuracy otherwise
  mode: max  # or min
keep: best  # the weights that are tested and saved: the best on validation, or the last

resume: null  # a run folder to continue
checkpoint_minutes: 5  # how often to save within an epoch

paths:  # for the YAML file of a DataModule of your own: ${paths.data_dir}
  data_dir: ${working_folder:}/data

hydra:
  run:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
  output_subdir: null  # Hydra would write .hydra/ before padless could refuse a folder with results
  hydra_logging:  # show Hydra's info messages, but only warnings from other libraries
    root: {level: WARNING}
    loggers: {hydra: {level: INFO}, hydra_plugins: {level: INFO}}
  callbacks:
    choose_folder:
      _target_: padless.commands.train.ChooseFolder
    protect_sweep:
      _target_: padless.commands.train.ProtectSweep
  job:
    name: train
    chdir: false
  help:
    app_name: padless train
    template: |
      Train the tagger, or a model of your own.

      Examples:
        padless train strategy=pack trainer.devices=2
        padless train data=files data.train=train.conllu data.val=dev.conllu
        padless train -m strategy=pad,mask,pack seed=0,1,2
        padless train resume=RUN

      Groups (group=option):
      $APP_CONFIG_GROUPS
      Keys (key=value):
      $CONFIG
