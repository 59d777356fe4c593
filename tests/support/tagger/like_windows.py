"""Runs padless commands under the limits of Windows, as far as another system can imitate them.

The argument is a JSON list of command lines. Each command's exit status is printed after it.
"""

import json
import os
import signal
import sys
import warnings
from contextlib import suppress
from pathlib import Path

# These test `sys.platform` to choose their code, so they must load before any name is deleted.
import platformdirs  # noqa: F401
from lightning.pytorch.trainer.connectors import signal_connector

WINDOWS_SIGNALS = {"SIGABRT", "SIGFPE", "SIGILL", "SIGINT", "SIGSEGV", "SIGTERM"}
POSIX_ONLY = """chown fchmod fchown fork getegid geteuid getgid getloadavg getpgid getuid killpg
    mkfifo nice O_DIRECTORY register_at_fork sched_getaffinity sched_setaffinity setpgid setsid
    sysconf wait4"""


def refuse_to_move_open_files(event, arguments):
    """Fail to rename, replace or delete an open or memory-mapped file. This needs Linux's /proc."""
    if event not in ("os.rename", "os.remove") or sys.platform != "linux":
        return
    in_use = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_bytes().splitlines()}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            in_use.add(bytes(descriptor.readlink()))
    for path in arguments[: 2 if event == "os.rename" else 1]:
        # filelock deletes its open lock file, but only on POSIX systems.
        if os.fsencode(os.path.realpath(path)) in in_use and not str(path).endswith(".lock"):
            raise PermissionError(13, "the file is in use", path)


if __name__ == "__main__":
    for name in signal.Signals.__members__.keys() - WINDOWS_SIGNALS:
        delattr(signal, name)
    for name in POSIX_ONLY.split():
        vars(os).pop(name, None)
    signal.valid_signals = lambda: {signal.Signals[name] for name in WINDOWS_SIGNALS}
    signal_connector._IS_WINDOWS = True
    sys.addaudithook(refuse_to_move_open_files)
    sys.stdout.reconfigure(encoding="cp1252")
    warnings.filterwarnings("error", category=EncodingWarning, module="padless")

    from padless.cli import main

    for command in json.loads(sys.argv[1]):
        print(f"\nexit status {main(command)}", flush=True)
