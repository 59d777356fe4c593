"""The script that compiles the C kernels into a shared library in this folder.

Run it as `python src/padless/nn/kernels/build.py`. Installing the package runs it too.
`make` runs it with `--if-missing`, which builds only after an edit to the C, and only warns if
there is no compiler. The environment variable `CC` names the compiler, and `CFLAGS` adds flags.

This file imports only the standard library, because PyTorch may be absent during an install.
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
FLAGS += ["-ftree-vectorize"]  # vectorizes the loops that don't use simd.h's vector types
LIBRARIES = ["-lm", "-ldl"]  # Before glibc 2.34, `dlsym` is in a library of its own.
# Each of these C files is compiled once for each instruction set of the machine's architecture.
KERNELS = ["rnn", "attention", "char_conv", "inference", "crf_decode", "coo_rows"]
# The compiler flags for each instruction set.
X86 = {"avx512": ["-mavx512f", "-mfma"], "avx2": ["-mavx2", "-mfma"], "sse2": []}
ARM: dict[str, list[str]] = {"neon": []}
INSTRUCTION_SETS = {"x86_64": X86, "amd64": X86, "aarch64": ARM, "arm64": ARM}


class BuildError(Exception):
    """Compiling or linking failed. The message is the compiler's output."""


class NoCompilerError(BuildError):
    """The C compiler is missing, or can't even build an empty program."""


def library_path() -> Path:
    """Return the library's path. Its name has a hash of the C, so a stale build is never loaded."""
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("[!.]*.[ch]")))
    return HERE / f"kernels-{zlib.crc32(sources):08x}.so"


def build(folder: Path = HERE) -> Path:
    """Compile the library into `folder`, delete older builds there, and return the new path."""
    if sys.platform == "win32":
        raise NoCompilerError("the C kernels don't support Windows")
    library = folder / library_path().name
    # Build inside `folder`, so that one atomic rename can put the library in place. A running
    # program then keeps the file that it has loaded.
    with tempfile.TemporaryDirectory(prefix=".build-", dir=folder) as scratch_name:
        scratch = Path(scratch_name)
        openmp = _openmp_flags(scratch)
        isa_flags = INSTRUCTION_SETS.get(platform.machine(), {"generic": []})

        def compile_object(name: str, isa: str) -> Path:
            result = scratch / f"{name}-{isa}.o"
            _compile(*isa_flags[isa], f"-DISA={isa}", "-c", HERE / f"{name}.c", "-o", result)
            return result

        jobs = product(KERNELS, isa_flags)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda job: compile_object(*job), jobs))
        inputs: list[str | Path] = [HERE / "cpu.c", *objects, *LIBRARIES]
        _compile(*openmp, "-shared", *inputs, "-o", scratch / library.name)
        (scratch / library.name).replace(library)
    for older in set(folder.glob("kernels-*.so")) - {library}:
        older.unlink(missing_ok=True)
    return library


def _openmp_flags(scratch: Path) -> list[str]:
    """Return the flags for OpenMP, or [] if it is unusable. Raise if the compiler doesn't work."""
    empty_program = scratch / "empty.c"
    empty_program.write_text("#include <pthread.h>\n")
    candidates: list[list[str]] = [["-fopenmp"], []]
    if sys.platform == "darwin":
        candidates = [[]]  # On macOS, a second copy of OpenMP beside PyTorch's aborts the process.
    for flags in candidates:
        try:
            _compile(*flags, "-shared", empty_program, "-o", scratch / "empty.so")
            return flags
        except (BuildError, OSError) as error:
            cause = error
    raise NoCompilerError(f"there is no working C compiler ({str(cause).strip()})")


def _compile(*arguments: str | Path) -> None:
    """Run the compiler and print its warnings. Raise a BuildError if it fails."""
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
