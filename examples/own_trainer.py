"""The tagger under your own Lightning Trainer: python examples/own_trainer.py [DEVICES]

It trains on the built-in sample. Give TaggingData your own paths, or lists of (tokens, tags).
"""

import sys
from importlib.resources import files

import lightning as L
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint

import padless

SAMPLE = files("padless") / "data" / "sample"


def main(devices: int) -> None:
    L.seed_everything(0)
    train, val, test = (str(SAMPLE / f"{split}.tsv") for split in ("train", "val", "test"))
    data = padless.TaggingData(train, val, test, tag_column="ner", strategy="pack")
    module = padless.TaggingModule.for_data(data, head="crf", encoder={"hidden_size": 64}, lr=0.01)

    best = ModelCheckpoint(monitor="val/loss")
    trainer = L.Trainer(
        max_epochs=5,
        devices=devices,
        gradient_clip_val=5.0,
        log_every_n_steps=10,
        callbacks=[best, EarlyStopping(monitor="val/loss", patience=2)],
    )
    trainer.fit(module, data)
    trainer.test(module, data, ckpt_path="best")

    if trainer.is_global_zero:
        # A checkpoint holds the vocabulary too, so this needs no data.
        padless.TaggingModule.load_from_checkpoint(best.best_model_path).save("model")
        for sentence in padless.load("model").tag_text("We met Maria in Paris on Friday."):
            print([(entity.text, entity.type) for entity in sentence.entities])


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
