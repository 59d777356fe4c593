# Sentences of similar length share a batch. Sizes are for each device, and both may be set.
# With neither, max_tokens is 1/64 of the corpus, kept between 128 and 512.
_target_: padless.data.sampler.BucketSampler
max_tokens: null  # sentences x longest
max_sentences: null
