import os
from pathlib import Path
from unittest import mock

import jax
import jaxtyping
import pytest

from tests.support import shapes

# Shapes in annotations are checked wherever these packages are called.
jaxtyping.install_import_hook(
    ["aai_jax.kernels", "aai_jax.models", "aai_jax.protocol"]
    + [f"aai_jax.features.{name}" for name in ("cepstra", "front_end", "examples", "targets")],
    f"{shapes.__name__}.checked",
)
jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_default_matmul_precision", "highest")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# The tests' programs are small, and compiling them is most of the time. This halves it.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No test touches the user's cache. Workers share compiled programs."""
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    os.environ["AAI_JAX_CACHE"] = str(cache)
    jax.config.update("jax_compilation_cache_dir", str(cache / "programs"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.5)


@pytest.fixture(scope="session", autouse=True)
def _no_reports():
    """A page costs every run seconds. The report's own tests put the real function back."""
    with mock.patch("aai_jax.experiments.publishing.write_report", return_value=""):
        yield


@pytest.fixture(scope="session")
def samples():
    """Real recordings, which their licences keep out of the repository."""
    default = Path(__file__).parents[2] / "shared" / "samples"
    folder = Path(os.environ.get("AAI_JAX_SAMPLES", default))
    if not folder.is_dir():
        pytest.skip("the real sample recordings are absent")
    return folder
