"""The flights table of examples/demo.py, for the GPU check.

Run as a script, it writes the archive that the bundle carries: gpu_flights.py ARCHIVE
"""

import runpy
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
IN_BUNDLE = ROOT / "flights.zip"
NAMES = ("train.csv", "valid.csv")


def write_flights(folder: Path) -> None:
    """Outside a bundle, this raises ImportError unless the demo's packages are installed."""
    if IN_BUNDLE.exists():
        shutil.unpack_archive(IN_BUNDLE, folder)
    else:
        runpy.run_path(str(ROOT / "examples/demo.py"))["write_tables"](folder)


def thin_out(path: Path, step: int) -> None:
    """Keeps the header and one row in every `step`."""
    header, *rows = path.read_text().splitlines(keepends=True)
    path.write_text(header + "".join(rows[::step]))


def main() -> None:
    (archive,) = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(dir=archive.parent) as name:
        folder = Path(name)
        write_flights(folder)
        with zipfile.ZipFile(folder / archive.name, "w", zipfile.ZIP_DEFLATED) as file:
            for table in NAMES:
                file.write(folder / table, table)
        (folder / archive.name).replace(archive)


if __name__ == "__main__":
    main()
