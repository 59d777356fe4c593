"""The `padless` command. A subcommand is imported only when it runs, to keep `--help` fast."""

import io
import os
import signal
import sys
from contextlib import nullcontext
from importlib import import_module

from padless.errors import PadlessError
from padless.system.error_context import report_disk_errors
from padless.system.imports import FULL_INSTALL
from padless.system.signals import clean_exit_on_signals

# For each subcommand: the package that has a module of that name, and its line in `--help`.
COMMANDS = {
    "train": ("commands", "train a model, sweep, or resume a run"),
    "predict": ("tagging.commands", "tag a file or standard input"),  # tagger
    "evaluate": ("tagging.commands", "score a model, or another system's predictions"),  # tagger
    "inspect": ("tagging.commands", "show how a data file is parsed"),  # tagger
    "benchmark": ("tagging.commands", "time pad, mask and pack on your data"),  # tagger
    "report": ("commands", "compare the runs of a sweep"),
}
# The packages that a command may need first, and that an environment for serving lacks.
TRAINING_PACKAGES = ("torch", "lightning", "hydra", "omegaconf", "yaml", "jinja2", "filelock")
HELP = """usage: padless COMMAND [key=value ...]

{commands}

`padless COMMAND --help` shows a command's keys, with examples."""


def main(arguments: list[str] | None = None) -> int:
    """Run a subcommand and return the exit status. A `PadlessError` is printed as one line."""
    if arguments is None:
        arguments = sys.argv[1:]
    name = arguments[0] if arguments else "--help"
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        # Windows encodes redirected output as cp1252 or the like, which lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with report_disk_errors():
            _run_command(name, list(arguments[1:]))
            sys.stdout.flush()
    except PadlessError as error:
        _flush_or_drop_output()
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:  # The reader closed the pipe, as in `padless predict ... | head`.
        _flush_or_drop_output()
        return 141  # 128 + SIGPIPE, as a shell reports it
    return 0


def _run_command(name: str, arguments: list[str]) -> None:
    """Import the subcommand's module and call its `main`, or print the help."""
    if name in ("-h", "--help", "help"):
        lines = [f"  {command:<11}{summary}" for command, (_, summary) in COMMANDS.items()]
        print(HELP.format(commands="\n".join(lines)))
        return
    if name not in COMMANDS:
        raise PadlessError(f"unknown command {name}. Choose from: {', '.join(COMMANDS)}.")
    from padless.system.notices import show_notices

    show_notices()
    package, _ = COMMANDS[name]
    # Training installs its own signal handlers later. Until then it keeps the default ones, because
    # a rank that is blocked waiting for the other ranks can't run a Python handler.
    with nullcontext() if name == "train" else clean_exit_on_signals():
        try:
            import_module(f"{__package__}.{package}.{name}").main(arguments)
        except ModuleNotFoundError as error:
            if error.name not in TRAINING_PACKAGES:
                raise
            cause = f"padless {name} needs the package {error.name}, which isn't installed"
            raise PadlessError(f"{cause}. {FULL_INSTALL}") from error


def _flush_or_drop_output() -> None:
    """Flush stdout. If that fails, discard the output, so that Python reports no error at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
