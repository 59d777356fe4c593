"""One run, from its config to its results. Read this page first.

`train.py` and `padless.train` both end up here, once for each device.
"""

from padless.datamodule import TaggingData
from padless.module import TaggingModule
from padless.shell.best import KeepBest
from padless.shell.folder import Job
from padless.shell.progress import Progress
from padless.shell.trainer import lightning_refusals, trainer_for
from padless.tagging.run.arguments import data_arguments, module_arguments
from padless.tagging.run.page import write_run_page
from padless.tagging.run.start import Start
from padless.tagging.run.terminal import Opening, print_next_steps, print_scores


def fit(job: Job) -> None:
    config, run = job.config, job.run
    start = Start(job)  # from nothing, from the model of `init_from`, or from the last checkpoint

    data = TaggingData(**data_arguments(config), **start.vocabulary_arguments)
    module = TaggingModule.for_data(data, **module_arguments(config))
    start.prepare(module, data)

    progress = Progress(show=config["trainer"]["enable_progress_bar"])
    best = KeepBest(run.model, config.get("keep", "best"))
    callbacks = [Opening(config, run.folder), progress, best]

    with trainer_for(job, start, callbacks) as trainer, lightning_refusals:
        trainer.fit(module, data, ckpt_path=start.checkpoint, weights_only=True)
        best.restore(trainer, module, data)
        if "test" in data.splits:
            trainer.test(module, data, verbose=False)

    if trainer.is_global_zero:
        module.card.scores = best.scores | module.scores.get("test", {})
        module.card.write(run.model, module.blueprint)
        run.finish(module.card.scores | progress.metrics())
        metrics = run.metrics()
        print_scores(metrics, best.keep)
        write_run_page(run.page, module, data, progress, metrics)
        print_next_steps(run.folder, run.page, module.vocabulary)
