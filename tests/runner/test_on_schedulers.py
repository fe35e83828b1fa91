"""A shell script that exits 85, on the real schedulers and through the real chirp."""

import json

import pytest

from gpuportal.schedulers.values import Phase
from tests.schedulers.conftest import connect, site, wait_for  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.full]

SCRIPT = """\
mkdir -p "my state" empty
count=$(( $(cat "my state/count, é" 2>/dev/null || echo 0) + 1 ))
echo "count $count"
if [ $count = 5 ] && [ "${PWD##*/}" = 0001 ]; then
    timeout 300 python -c '
import signal, sys, time
def save(*_):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(0.5)
    open("my state/count, é", "w").write("5")
    sys.exit(85)
signal.signal(signal.SIGTERM, save)
print("training")
signal.pause()'
    exit $?
fi
echo $count > "my state/count, é"
touch nothing.txt $'odd\\nname'
[ $count -lt 6 ] && exit 85
ls -d empty odd*
"""


@pytest.mark.parametrize("site", ["htcondor-ssh", "slurm-ssh"], indirect=True)
def test_it_is_pruned_fetched_from_evicted_and_resumed(site):  # noqa: F811
    spec = {"interpreter": "shell", "keep_checkpoints": 2, "outputs": ["nothing.txt", "odd*"]}
    handle = site.submit(site.stage(SCRIPT, spec))
    site.wait_for_log(handle, 1)
    wait_for(lambda: site.names(handle, "checkpoints") == ["000000-0001-0003", "000000-0001-0004"])
    site.sh(f"""cd {handle.folder} && echo '{{"path": "my state/count, é"}}' > requests/1.json""")
    assert json.loads(wait_for(lambda: site.text(handle, "replies/1.json")))["size"] == 2
    assert site.text(handle, "replies/1") == "4\n"

    site.scheduler.interrupt(handle, hard=False)

    assert site.wait(handle, Phase.ENDED, seconds=120).exit_code == 0
    assert site.text(handle, "starts/0002/log-0.txt") == "count 6\nempty\nodd\nname\n"
    assert site.text(handle, "work/0002/my state/count, é") == "6\n"
    assert site.names(handle, "incoming") == []
