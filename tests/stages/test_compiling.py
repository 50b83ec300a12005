import os
import shutil
import subprocess
import sys

from tests.support.outside import ROOT


def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    """A file stands where each cache folder would go, which stops even root from writing there."""
    shutil.copytree(ROOT / "samplers", tmp_path / "samplers", ignore=shutil.ignore_patterns("__pycache__"))
    (blocked := tmp_path / "samplers" / "stages" / "__pycache__").touch()
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    code = "import numpy; from samplers import kernels; print(kernels.peak(numpy.float32([1, 3, 2])))"
    ran = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | folders, capture_output=True, text=True
    )
    assert ran.stdout.strip() == "3.0", ran.stderr
