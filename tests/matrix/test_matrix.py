import pytest

from tests.matrix.cases import CASES
from tests.matrix.judge import DECLARED, IDENTICAL, examine

pytestmark = pytest.mark.slow

SEED = 1
MAY_BE_DECLARED = {"torch_feeder_thread"}
SAMPLE = ("torch_top_level", "keras_tf_data")


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in SAMPLE else pytest.mark.full) for name in CASES]
)
def test_a_killed_script_ends_with_the_same_bits(name, tmp_path, request):
    verdict = examine(CASES[name], tmp_path, SEED, plain=request.config.getoption("--full"))
    allowed = {IDENTICAL, DECLARED} if name in MAY_BE_DECLARED else {IDENTICAL}
    assert verdict.outcome in allowed, f"{verdict.detail}\nThe job folders are in {tmp_path}"
