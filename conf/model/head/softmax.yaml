_target_: padless.model.heads.Softmax
