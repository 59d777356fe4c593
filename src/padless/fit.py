"""One run, from its config to its results. Read this page first.

`train.py` and `padless.train` both end up here, once for each device.
"""

import lightning as L

from padless.shell.best_weights import KeepBest
from padless.shell.run_folder import Job
from padless.shell.trainer import lightning_refusals, trainer_for
from padless.tasks import task_for


def fit(job: Job) -> None:
    L.seed_everything(job.config["seed"] % 2**32, workers=True, verbose=False)

    task = task_for(job)  # the tagger, or else any LightningModule and LightningDataModule
    data = task.build_data()  # what data._target_ names
    module = task.build_module(data)  # what model._target_ names

    best = KeepBest(task)
    with trainer_for(task, module, [best]) as trainer, lightning_refusals:
        trainer.fit(module, data, ckpt_path=task.checkpoint, weights_only=True)
        best.restore(trainer, module, data)
        scores = dict(best.scores)
        if task.has_test(module, data):
            for each_loader in trainer.test(module, data, verbose=False):
                scores.update(each_loader)

    if trainer.is_global_zero:
        task.finish(module, data, scores)  # metrics.json, the closing table and report.html
