"""The kernels on other instruction sets, and their cache on disk. Each case needs a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import howdah
from howdah.lib.cpu import features

TESTS = Path(__file__).parent
RELU = """
import torch
from howdah.lib.convolution.norm import batch_norm
x, ones = torch.tensor([[-2.0, 3.0]]), torch.ones(2)
print(batch_norm(x, 0 * ones, ones, ones, 0 * ones, False, 0.1, 0, relu=True).tolist())
"""
RIGHT = "[[0.0, 3.0]]"


def python(*arguments, cwd=None, **environment):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, env=os.environ | environment, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def relu(cache, **environment):
    return python("-c", RELU, cwd="/", NUMBA_CACHE_DIR=str(cache), NUMBA_DEBUG_CACHE="1", **environment)


@pytest.mark.parametrize(
    ("name", "allowed"), [("haswell", "+avx,+avx2,+fma"), ("generic", "")], ids=["avx2", "four lanes"]
)
def test_narrower_vectors_give_the_same_answers(name, allowed):
    if allowed and "avx2" not in features():
        pytest.skip("this processor has no AVX2")
    chosen = "three_by_three or any_kernel or ties or nan or stale"
    arguments = "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", chosen, TESTS / "test_convolution.py"
    python(*arguments, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=allowed)


def test_the_cache_is_used_until_any_inlined_module_changes(tmp_path):
    package, copy = Path(howdah.__file__).parent, tmp_path / "howdah"
    shutil.copytree(package / "lib", copy / "lib", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(package / "__init__.py", copy)
    first, second = (relu(tmp_path / "cache", PYTHONPATH=str(tmp_path)) for _ in range(2))
    assert RIGHT in first and "data saved" in first
    assert RIGHT in second and "data loaded" in second and "data saved" not in second

    vectors = copy / "lib" / "convolution" / "vectors.py"
    vectors.write_text(vectors.read_text().replace("ZERO.where(self < ZERO, self)", "self + self"))
    assert "[[-4.0, 6.0]]" in relu(tmp_path / "cache", PYTHONPATH=str(tmp_path))


def test_an_unwritable_cache_moves_to_the_temporary_folder(tmp_path):
    (tmp_path / "file").touch()  # permissions would not stop root
    output = relu(tmp_path / "file" / "cache", TMPDIR=str(tmp_path))
    assert RIGHT in output
    assert list(tmp_path.glob("howdah-kernels-*/*/*.nbc"))


def test_a_cache_that_others_may_write_to_is_not_used(tmp_path):
    shared = tmp_path / f"howdah-kernels-{os.getuid()}"
    shared.mkdir()
    shared.chmod(0o777)
    assert relu(tmp_path, TMPDIR=str(tmp_path)).strip() == RIGHT
    assert not list(shared.iterdir())


def test_a_compiled_function_is_cached_for_each_type_until_a_function_that_it_calls_changes(tmp_path):
    header = "from howdah.lib.compiling import compiled\n"
    (inner := tmp_path / "inner.py").write_text(f"{header}@compiled\ndef scale(x): return 2 * x")
    (tmp_path / "outer.py").write_text(
        f"{header}import sys, inner\n@compiled(fastmath=True)\ndef run(x): return inner.scale(x) + 1\n"
        "print([run(3), run(0.25), 'torch' in sys.modules])"
    )

    def run():
        return python(tmp_path / "outer.py", NUMBA_CACHE_DIR=str(tmp_path / "cache"), NUMBA_DEBUG_CACHE="1")

    first, second = run(), run()
    assert "[7, 1.5, False]" in first and first.count("data saved") == 2
    assert "[7, 1.5, False]" in second and "data saved" not in second
    inner.write_text(inner.read_text().replace("2 * x", "4 * x"))
    assert "[13, 2.0, False]" in run()
