defaults: [files, _self_]

_target_: intents.IntentData
folder: null  # a folder with train/, dev/ and test/, laid out as SNIPS is; null is the sample
