"""Write the fixtures of the current format: ``python -m tests.stored.write``.

The files of a released format never change.
"""

import lzma
import pickle
from pathlib import Path

from skinrbdl._storage.migrations import FORMAT_VERSION

from .scenarios import compute_outputs, iter_scenarios


def main():
    output_directory = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    output_directory.mkdir()
    for name, model, X, y in iter_scenarios():
        record = {"X": X, "y": y, "model": model, "outputs": compute_outputs(model, X, y)}
        path = output_directory / f"{type(model).__name__}-{name}.pickle.xz"
        path.write_bytes(lzma.compress(pickle.dumps(record, protocol=4)))


if __name__ == "__main__":
    main()
