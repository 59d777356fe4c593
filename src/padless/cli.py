"""The `padless` command. Each subcommand is imported only when it runs, so help is instant."""

import os
import signal
import sys
from contextlib import nullcontext
from importlib import import_module

from padless.errors import PadlessError
from padless.system.error_context import report_disk_errors
from padless.system.signals import clean_exit_on_signals

COMMANDS = {  # each one's package, and its line of help
    "train": ("commands", "train a model, sweep, or resume a run"),
    "predict": ("tagging.commands", "tag a file or standard input"),  # tagger
    "evaluate": ("tagging.commands", "score a model, or any system's output"),  # tagger
    "inspect": ("tagging.commands", "show how a file is understood"),  # tagger
    "benchmark": ("tagging.commands", "pad, mask or pack? time each on your data"),  # tagger
    "report": ("commands", "compare the runs of a sweep"),
}
HELP = """usage: padless COMMAND [key=value ...]

{commands}

`padless COMMAND --help` shows a command's keys, with examples."""


def main(arguments: list[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with report_disk_errors():
            _run(name, rest)
            sys.stdout.flush()
    except PadlessError as error:
        _flush_or_drop_output()
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # as in `padless predict ... | head`
        _flush_or_drop_output()
        return 141
    return 0


def _run(name: str, arguments: list[str]) -> None:
    if name in ("-h", "--help", "help"):
        print(
            HELP.format(commands="\n".join(f"  {c:<11}{text}" for c, (_, text) in COMMANDS.items()))
        )
        return
    if name not in COMMANDS:
        raise PadlessError(f"unknown command {name}. Choose from: {', '.join(COMMANDS)}.")
    from padless.system.notices import show_notices

    show_notices()
    # Training has its own handlers. Before those, a rank that awaits its peers could run none.
    with nullcontext() if name == "train" else clean_exit_on_signals():
        import_module(f"{__package__}.{COMMANDS[name][0]}.{name}").main(arguments)


def _flush_or_drop_output() -> None:
    """Or Python would complain at exit of what it can't write."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
