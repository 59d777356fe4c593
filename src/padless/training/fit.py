"""One rank's whole run: load, train, test the best model, and write the results."""

import traceback
from functools import partial
from pathlib import Path
from typing import Any

import lightning as L
import torch.distributed as dist
from lightning.fabric.utilities.exceptions import MisconfigurationException

from padless.allocator import keep_freed_memory
from padless.config.resolve import build
from padless.data.checks import doubts, overlaps
from padless.data.corpus import Corpus
from padless.data.encoding import encode
from padless.data.splits import load_splits
from padless.errors import ConfigError
from padless.notices import log, show_notices
from padless.pages.run import write_run_page
from padless.runs import Job
from padless.storage import Blueprint
from padless.tagger import Tagger
from padless.training.best import KeepBest
from padless.training.checkpoints import Checkpoints, read_checkpoint
from padless.training.datamodule import TaggingData
from padless.training.devices import choose_devices
from padless.training.module import TaggingModule
from padless.training.prepare import new_model
from padless.training.progress import Progress
from padless.training.summary import Opening, closing
from padless.training.trainer import make_trainer


def fit(job: Job, rank: int = 0) -> None:
    show_notices(rank == 0)
    keep_freed_memory()
    config, run = job.config, job.run
    corpora = load_splits(config["data"])
    _warn_about(corpora)
    facts = {
        "data": {name: corpus.fingerprint for name, corpus in corpora.items()},
        "ranks": choose_devices(config["trainer"]).count * config["trainer"]["num_nodes"],
    }

    resuming = job.resume and run.checkpoint.exists()
    if resuming:
        position = _position_to_resume(job, facts)
        blueprint = Blueprint.load(run.model)
        network = blueprint.build(trust_code=True)
    else:
        position = (0, 0)
        blueprint, network = new_model(config, job.overrides, corpora["train"])

    splits = encode(corpora, blueprint.vocabulary)
    data = TaggingData(
        splits,
        build(config, "strategy"),
        partial(build, config, "batching", seed=config["seed"]),
        config["data"]["num_workers"],
        position,
    )
    module = TaggingModule(
        network.train(),
        build(config, "optimizer"),
        build(config, "scheduler"),
        {name: split.tagset for name, split in splits.items() if name != "train"},
        config["seed"],
    )
    progress = Progress(
        config["trainer"]["log_every_n_steps"], config["trainer"]["enable_progress_bar"]
    )
    best = KeepBest(run.model)
    checkpoints = Checkpoints(run.checkpoint, config["checkpoint_minutes"], position, facts)
    trainer = make_trainer(config, run, [Opening(config, run, splits), progress, best, checkpoints])

    if rank == 0:
        run.begin(config, job.overrides)
        if not resuming:
            blueprint.save(run.model)
        for logger in trainer.loggers:
            logger.log_hyperparams(config)
    try:
        trainer.fit(module, data, ckpt_path=run.checkpoint if resuming else None)
        metrics = _test_best(trainer, module, data, best) | progress.metrics()
    except (MisconfigurationException, ValueError) as error:
        if "lightning" not in Path(traceback.extract_tb(error.__traceback__)[-1].filename).parts:
            raise  # a bug, not Lightning refusing an argument
        raise ConfigError(f"trainer: {error}") from error
    if dist.is_initialized():
        dist.destroy_process_group()
    if rank == 0:
        tagger = Tagger(blueprint, network.cpu().float())
        write_run_page(run.page, tagger, corpora, progress.epochs, metrics)
        run.finish(metrics)
        print(closing(run, metrics), flush=True)


def _warn_about(corpora: dict[str, Corpus]) -> None:
    for name, corpus in corpora.items():
        for doubt in doubts(corpus):
            log.warning("%s: %s", name, doubt)
    if shared := list(overlaps(corpora)):
        log.warning("%s", "; ".join(shared))


def _position_to_resume(job: Job, facts: dict[str, Any]) -> tuple[int, int]:
    saved = read_checkpoint(job.run.checkpoint)["padless"]
    for split in {**saved["data"], **facts["data"]}:
        if saved["data"].get(split) != facts["data"].get(split):
            raise ConfigError(
                f"can't resume: the sentences of data.{split} have changed since the run began. "
                "To train this model on other data, use init_from."
            )
    if saved["ranks"] != facts["ranks"]:
        raise ConfigError(
            f"can't resume on {facts['ranks']} devices: the run's batches are cut for "
            f"{saved['ranks']} (trainer.devices)"
        )
    epoch, batch = saved["position"]
    if 0 <= (job.config["trainer"]["max_epochs"] or -1) < epoch + (batch > 0):
        raise ConfigError(
            f"can't resume: trainer.max_epochs is below the {epoch + (batch > 0)} already begun"
        )
    log.info("resuming after %d epochs and %d batches", epoch, batch)
    return epoch, batch


def _test_best(
    trainer: L.Trainer, module: TaggingModule, data: TaggingData, best: KeepBest
) -> dict[str, float]:
    if best.checked_step != trainer.global_step:  # training ended between two validations
        trainer.validate(module, data, verbose=False)
    if not best.weights:  # validation is turned off
        best.keep(trainer, {})
    best.write(trainer)  # after a resume, model/ may be from a step that was never checkpointed
    module.network.load_state_dict(best.weights)
    if "test" in data.splits:
        trainer.test(module, data, verbose=False)
    return best.scores | module.results.get("test", {})
