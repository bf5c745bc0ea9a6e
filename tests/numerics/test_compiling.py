import os
import subprocess
import sys

PROGRAM = """
import numpy as np
from simspark.numerics import machine
from simspark.search import csr, formulas
assert machine.formula_address(formulas.dice, formulas.Pair)
print(csr.count_values(np.array([1, 1, 0]), 2), len(csr.count_values.dispatcher.stats.cache_hits))
"""


def test_a_damaged_cache_is_compiled_again_and_then_serves(tmp_path):
    def run():
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=settings, text=True).strip()

    assert run() == "[1 2] 0"
    files = [*tmp_path.rglob("csr*.nbc"), *tmp_path.rglob("formulas*.nbi")]
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert len(files) == 2 and [run(), run()] == ["[1 2] 0", "[1 2] 1"]
