_target_: padless.model.heads.CRF
