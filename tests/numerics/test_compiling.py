import os
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock

import simspark

PROGRAM = """
import numpy as np
from simspark.numerics import machine
from simspark.search import csr, formulas
assert machine.formula_address(formulas.dice, formulas.Pair)
print(csr.count_values(np.array([1, 1, 0]), 2), len(csr.count_values.dispatcher.stats.cache_hits))
"""


def run_with(cache, program):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", program], env=settings, text=True).strip()


def test_a_damaged_cache_is_compiled_again_and_then_serves(tmp_path):
    assert run_with(tmp_path, PROGRAM) == "[1 2] 0"
    files = [*tmp_path.rglob("csr*.nbc"), *tmp_path.rglob("formulas*.nbi")]
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert len(files) == 2 and [run_with(tmp_path, PROGRAM), run_with(tmp_path, PROGRAM)] == [
        "[1 2] 0",
        "[1 2] 1",
    ]


@pytest.mark.slow
def test_a_copy_of_the_package_at_another_path_compiles_nothing(tmp_path):
    assert run_with(tmp_path, PROGRAM) == "[1 2] 0"
    shutil.copytree(simspark.__path__[0], tmp_path / "unpacked" / "simspark")
    moved = f"import sys; sys.path.insert(0, '{tmp_path}/unpacked'){PROGRAM}assert 'unpacked' in csr.__file__"
    assert run_with(tmp_path, moved) == "[1 2] 1"


@pytest.mark.slow
def test_an_error_in_a_kernel_leaves_the_cache_alone(tmp_path):
    failing = PROGRAM + "try: csr.count_values('text', 2)\nexcept Exception: print('refused')"
    assert run_with(tmp_path, failing) == "[1 2] 0\nrefused"
    assert run_with(tmp_path, PROGRAM) == "[1 2] 1"


@pytest.mark.slow
def test_a_lock_that_is_never_released_only_delays(tmp_path):
    (tmp_path / "simspark").mkdir()
    impatient = "from simspark.numerics import compiling; compiling._LOCK_SECONDS = 0.1" + PROGRAM
    with FileLock(tmp_path / "simspark" / "lock"):
        assert run_with(tmp_path, impatient) == "[1 2] 0"
    assert not list(tmp_path.rglob("*.nbc"))
