# Sentences of any length share a batch.
defaults: [bucket, _self_]

_target_: padless.data.sampler.RandomSampler
