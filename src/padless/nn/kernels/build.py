"""Compile the C kernels into this folder: `python src/padless/nn/kernels/build.py`.

Installing the package does this, and so does `make` after an edit, with `--if-missing`. `CC` names
the compiler, and `CFLAGS` adds flags. It needs neither PyTorch nor padless, which a build may lack.
"""

import os
import platform
import shlex
import subprocess
import sys
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

HERE = Path(__file__).resolve().parent
FLAGS = ["-std=c11", "-O2", "-fPIC", "-pthread", "-Wall", "-Wextra", "-ffp-contract=fast"]
FLAGS += ["-ftree-vectorize"]  # for the plain loops
KERNELS = [
    "lstm",
    "char_conv",
    "inference",
    "crf_decode",
    "coo_rows",
]  # each is compiled for each of:
X86 = {"avx512": ["-mavx512f", "-mfma"], "avx2": ["-mavx2", "-mfma"], "sse2": []}
ARM: dict[str, list[str]] = {"neon": []}
INSTRUCTION_SETS = {"x86_64": X86, "amd64": X86, "aarch64": ARM, "arm64": ARM}


class BuildError(Exception):
    pass


class NoCompilerError(BuildError):
    pass


def library_path() -> Path:
    """Named after its sources, so that a library of older ones is never loaded."""
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("[!.]*.[ch]")))
    return HERE / f"kernels-{zlib.crc32(sources):08x}.so"


def build(folder: Path = HERE) -> Path:
    library = folder / library_path().name
    # In `folder`, so that the library appears in one rename, and a running program keeps its own.
    with tempfile.TemporaryDirectory(prefix=".build-", dir=folder) as made:
        scratch = Path(made)
        openmp = _openmp_flags(scratch)
        sets = INSTRUCTION_SETS.get(platform.machine(), {"generic": []})

        def object_of(name: str, isa: str) -> Path:
            result = scratch / f"{name}-{isa}.o"
            _compile(*sets[isa], f"-DISA={isa}", "-c", HERE / f"{name}.c", "-o", result)
            return result

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda pair: object_of(*pair), product(KERNELS, sets)))
        _compile(*openmp, "-shared", HERE / "cpu.c", *objects, "-lm", "-o", scratch / library.name)
        (scratch / library.name).replace(library)
    for older in set(folder.glob("kernels-*.so")) - {library}:
        older.unlink(missing_ok=True)
    return library


def _openmp_flags(scratch: Path) -> list[str]:
    """Try the compiler on an empty program, first with OpenMP."""
    (empty := scratch / "empty.c").write_text("#include <pthread.h>\n")
    # On macOS, a second copy of OpenMP beside PyTorch's aborts the process.
    for flags in [[]] if sys.platform == "darwin" else [["-fopenmp"], []]:
        try:
            _compile(*flags, "-shared", empty, "-o", scratch / "empty.so")
            return flags
        except (BuildError, OSError) as error:
            cause = error
    raise NoCompilerError(f"there is no working C compiler ({str(cause).strip()})")


def _compile(*arguments: str | Path) -> None:
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [*compiler, *FLAGS, *arguments, *shlex.split(os.environ.get("CFLAGS", ""))]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise BuildError(result.stderr or f"{compiler[0]} failed")
    sys.stderr.write(result.stderr)


if __name__ == "__main__":
    if_missing = sys.argv[1:] == ["--if-missing"]
    try:
        if not (if_missing and library_path().exists()):
            build()
    except BuildError as error:
        if not (if_missing and isinstance(error, NoCompilerError)):
            sys.exit(str(error))
        print(f"note: {error}, so padless will use its slower PyTorch kernel", file=sys.stderr)
