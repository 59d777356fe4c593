# Mixed precision. On a GPU without bf16, add trainer.precision=16-mixed.
defaults: [default, _self_]

precision: bf16-mixed
