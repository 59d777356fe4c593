"""The two predictors that turn sentences into tags, and the code that chooses between them.

The PyTorch predictor (`torch_predictor.py`) runs any network, and is the reference. The compiled
predictor (`compiled_predictor.py`) is faster: it runs the built-in network on a CPU, in the C
library and with a cache of words.
"""
