"""An owner hears why staff paused or cancelled a job."""

import pytest

from tests import labs
from tests.workers.test_attention import WHY, act


@pytest.mark.parametrize("action", ["pause", "cancel"])
@pytest.mark.parametrize("is_waiting", [False, True], ids=["sent", "waiting"])
def test_the_reason_is_mailed_once(run, me, smtp, staff, action, is_waiting):
    me.mailbox()
    labs.limit(me.person, gpus=1)
    job = me.person.submit() if is_waiting else run.job
    assert (job.state == "waiting") == is_waiting
    assert [act(staff, action, job.pk).status_code for _ in range(2)] == [202, 409]
    me.send()
    (mail,) = smtp.to("alice@example.invalid")
    assert "has a note from staff" in mail["Subject"]
    assert WHY in mail.get_content()
