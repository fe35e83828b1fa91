"""The same examples at every run, unless GPUPORTAL_PROPERTY_SEED asks for others."""

import os
import shutil
import tempfile

from hypothesis import HealthCheck, configuration, core, settings
from hypothesis.internal.conjecture import providers

EXAMPLES, FULL_EXAMPLES = 40, 500


def pytest_configure(config):
    seed, count = os.environ.get("GPUPORTAL_PROPERTY_SEED"), os.environ.get("GPUPORTAL_PROPERTY_EXAMPLES")
    caches = tempfile.mkdtemp(prefix="gpuportal-hypothesis-")
    config.add_cleanup(lambda: shutil.rmtree(caches, ignore_errors=True))
    configuration.set_hypothesis_home_dir(caches)
    # Hypothesis mixes in the constants of every imported module, so the examples would depend on which tests run.
    assert callable(providers._get_local_constants)
    providers._get_local_constants = lambda: providers._local_constants
    if seed:
        core.global_force_seed = int(seed)
    settings.register_profile(
        "gpuportal",
        max_examples=int(count or (FULL_EXAMPLES if config.getoption("--full") else EXAMPLES)),
        derandomize=not seed,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    settings.load_profile("gpuportal")
