# Change any key on the command line, or pick another file of a group: strategy=pad seed=1
defaults:
  - _self_
  - data: sample
  - strategy: pack
  - batching: bucket
  - model: cnn_lstm
  - optimizer: adamw
  - scheduler: linear
  - trainer: default
  - callbacks: default
  - logger: csv
  - experiment: null
  - sweep: null
  - debug: null
  - override hydra/job_logging: none

seed: 0

vocabulary:
  min_count: 1  # words seen less often in training get no vector of their own
  spelling_features: true  # prefixes, suffixes and shape
  gazetteers: []  # files with one name a line

vectors:  # frozen pretrained vectors; each key takes one source or a list
  file: null  # a GloVe, word2vec or fastText text file
  model: null  # a Hugging Face model's name or folder, for its subword table
  max_words: null  # read only the first words of a file

transformer:  # vectors for each word in its sentence. Needs: pip install ".[transformers]"
  model: null  # a Hugging Face encoder's name or folder
  lr: null  # its own rate, such as 2e-5. Without one it is frozen, and reads each corpus once
  layer_groups: null  # 3: a word gets the mean of each group of layers, side by side

# Update only the batch's rows of the word and feature tables. auto does, with Adam or AdamW on a CPU.
lazy_adam: auto  # true or false

metrics: {}  # more scores, each a torchmetrics class: name: {_target_: ...}
keep: best  # the saved model: the weights that scored best on validation, or the last

resume: null  # a run folder to continue
init_from: null  # a run folder, model or checkpoint to fine-tune
trust_code: false  # let init_from build modules from outside this package
checkpoint_minutes: 5

hydra:
  run:
    dir: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
  output_subdir: null  # Hydra would write it before we could refuse an occupied folder
  hydra_logging:  # Hydra's own news, without that of every library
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
      Train a tagger.

      Examples:
        padless train strategy=pack trainer.devices=2
        padless train data=files data.train=train.conllu data.val=dev.conllu
        padless train -m strategy=pad,mask,pack seed=0,1,2
        padless train resume=RUN

      Groups (group=option):
      $APP_CONFIG_GROUPS
      Keys (key=value):
      $CONFIG
