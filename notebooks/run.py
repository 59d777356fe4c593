"""Run every notebook: `make notebooks`. With `ARGS=--save`, also store the new outputs."""

import argparse
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true", help="write the outputs into the notebooks")
    save = parser.parse_args().save
    for path in sorted(FOLDER.glob("*.ipynb")):
        print(f"Running {path.name}", flush=True)
        notebook = nbformat.read(path, as_version=4)
        NotebookClient(notebook, record_timing=False, coalesce_streams=True).execute(cwd=FOLDER)
        if save:
            for cell in notebook.cells:
                if cell.cell_type == "code":
                    # Warnings go to stderr, and would show the paths of the computer they ran on.
                    cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
            nbformat.write(notebook, path)
