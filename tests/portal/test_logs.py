import logging


def test_the_log_leaves_out_a_link_that_is_still_good():
    (handler,) = [each for each in logging.getLogger().handlers if each.name == "stderr"]
    record = logging.makeLogRecord({"msg": "Internal Server Error: %s", "args": ("/sign-in/0123abcd",)})
    assert handler.format(record).endswith("Internal Server Error: /sign-in/...")
