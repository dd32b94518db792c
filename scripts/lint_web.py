"""Lints and type-checks web/. With --write, it first fixes what it can."""

import sys

from tfnative_dbg.errors import Error
from tfnative_dbg.ui import bundle

if __name__ == "__main__":
    try:
        packages = bundle.packages(linters=True)
        biome = packages / ".bin/biome"
        bundle.run_node(biome, "check", "--error-on-warnings", *sys.argv[1:], cwd=bundle.WEB)
        with bundle.beside(packages) as copy:
            bundle.run_node(packages / ".bin/tsc", cwd=copy)
    except Error as error:
        sys.exit(error.problem)
