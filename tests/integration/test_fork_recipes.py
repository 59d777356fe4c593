"""The forking guide's commands that delete the tagger and rename the package, run on a copy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, blocks

BIN = Path(sys.executable).parent
DELETE, RENAME = blocks("docs/forking.md", "sh", "Keeping only what you need")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the recipes need a git clone"),
]


def shell(script, folder):
    """Run commands in the copy. This environment stands in for the one that `make` would build."""
    lines = [line for line in script.splitlines() if "make " not in line]
    path = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-ec", "\n".join(lines).replace(".venv/bin/", "")],
        cwd=folder,
        env={**os.environ, "PATH": path, "PYTHONPATH": str(folder / "src")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-5000:] + result.stderr[-5000:]
    return result.stdout


@pytest.fixture
def fork(tmp_path):
    if not (ROOT / "src/padless/tagging/tagger.py").exists():
        pytest.skip("the tagger has been deleted already")
    listed = shell("git ls-files -z --cached --others --exclude-standard", ROOT).split("\0")
    for path in [*(ROOT / name for name in listed), *ROOT.glob("src/padless/nn/kernels/*.so")]:
        if path.is_file():
            (tmp_path / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, tmp_path / path.relative_to(ROOT))
    commit = "git -c user.name=test -c user.email=test@example.com commit -qm fork --no-gpg-sign"
    shell(f"git init -q && git add -A && {commit}", tmp_path)
    return tmp_path


def test_a_fork_without_the_tagger_passes_its_lint_and_its_quick_tests(fork):
    shell(DELETE, fork)
    assert not list(fork.glob("src/padless/tagging/**/*.py"))
    shell("ruff check . && ruff format --check . && lint-imports", fork)
    # All tests must import. Those of the toolkit's layers, which take the longest, needn't run.
    quick = "-m 'not slow' --deselect tests/unit/nn -k 'not resumes_exactly'"
    assert " passed" in shell(f"pytest -q {quick}", fork)
    assert "test/accuracy" in shell("python train.py -cd examples/frames experiment=frames", fork)


def test_a_renamed_fork_passes_its_lint_and_trains(fork):
    shell(RENAME, fork)
    assert shell("git grep -Ii padless || true", fork) == ""
    shell("ruff check . && ruff format --check . && lint-imports", fork)
    shell("python src/mypackage/nn/kernels/build.py --if-missing", fork)
    tests = "examples tests/integration/tagging/test_docs.py tests/unit/test_module.py"
    assert " passed" in shell(f"pytest -q -m 'not slow' {tests}", fork)
