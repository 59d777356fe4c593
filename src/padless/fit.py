"""One training run: build the data and the model, train, test, and write the results.

Read this file first. `train.py` and `padless.train` both call `fit`, in one process per device.
"""

import lightning as L

from padless.shell.best_weights import KeepBest
from padless.shell.run_folder import Job
from padless.shell.trainer import set_determinism, trainer_config_errors, trainer_for
from padless.tasks import task_for


def fit(job: Job) -> None:
    """Train and test the model that `job.config` describes, and write to the job's run folder."""
    # NumPy accepts only 32-bit seeds.
    L.seed_everything(job.config["seed"] % 2**32, workers=True, verbose=False)
    # The Trainer would do this too late for any computation in building the data or the model.
    set_determinism(job.config["trainer"].get("deterministic"))

    # The task knows how to build and save this kind of model: the tagger, or a model of your own.
    task = task_for(job)
    data = task.build_data()  # the LightningDataModule that `data._target_` names
    module = task.build_module(data)  # the LightningModule that `model._target_` names

    best = KeepBest(task)  # This callback keeps the weights with the best validation score.
    # Inside this block, a setting that Lightning rejects is reported as a ConfigError.
    with trainer_for(task, module, [best]) as trainer, trainer_config_errors:
        # `task.checkpoint` is None unless the run is being resumed.
        trainer.fit(module, data, ckpt_path=task.checkpoint, weights_only=True)
        best.restore(trainer, module, data)  # Test the best weights, not the last ones.
        scores = dict(best.scores)
        if task.has_test(module, data):
            for loader_scores in trainer.test(module, data, verbose=False):
                scores.update(loader_scores)

    if trainer.is_global_zero:  # With several devices, only the first process writes the results.
        task.finish(module, data, scores)  # metrics.json, the table of scores and report.html
