# Sentences of similar length share a batch. Sizes are for each device, and both may be set.
# With neither, max_tokens is 1/64 of the corpus, kept between 128 and 512.
_target_: padless.data.sampler.BucketSampler
max_tokens: null  # a limit on the number of sentences x the longest sentence
max_sentences: null
