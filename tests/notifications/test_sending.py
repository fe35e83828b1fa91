"""Retries, and workers side by side."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from gpuportal.practice.processes import wait_until
from jobs import notifications
from jobs.models import Job, Sweep
from jobs.models.notifications import Delivery, Destination
from jobs.notifications import outbox
from tests.receivers import Receiver
from workers.notifying import sending

DOWN = b"HTTP/1.0 503 Down\r\n\r\n"


@pytest.fixture
def tell(me):
    job = me.person.submit()
    return lambda times=1: [notifications.tell_owner(job, f"Note {number}.") for number in range(times)]


def wait():
    return round((Delivery.objects.last().due - timezone.now()).total_seconds() / 30) * 30


def aside(work, *arguments):
    try:
        work(*arguments)
    finally:
        connection.close()


def test_the_waits_double_up_to_an_hour_and_end_after_a_day(me, receiver, tell):
    me.webhook(receiver)
    receiver.answers += [DOWN] * 10
    tell()
    assert [me.send(hurry=True) and wait() for _ in range(9)] == [30, 60, 120, 240, 480, 960, 1920, 3600, 3600]
    assert me.send()[0]["attempts"] == 9
    Delivery.objects.update(created=timezone.now() - timedelta(days=1))
    (delivery,) = me.send(hurry=True)
    assert (delivery["state"], delivery["next_attempt"]) == ("failed", None)
    assert delivery["error"] == "127.0.0.1 answered 503 Service Unavailable. The portal gave up after 24 h."
    assert len({post.headers["webhook-id"] for post in receiver.posts}) == 1


def test_a_receiver_may_ask_for_a_longer_wait(me, receiver, tell):
    me.webhook(receiver)
    receiver.answers += [b"HTTP/1.0 429 Slow down\r\nRetry-After: 600\r\n\r\n"]
    tell()
    assert me.send() and wait() == 600


def test_a_destination_that_is_down_is_tried_once_for_all_that_waits(me, receiver, tell):
    me.webhook(receiver)
    receiver.answers += [DOWN]
    tell(3)
    assert {row["state"] for row in me.send() + me.send()} == {"pending"} and len(receiver.posts) == 1
    assert {row["state"] for row in me.send(hurry=True)} == {"sent"} and len(receiver.posts) == 4


def test_a_test_is_tried_once(me, receiver):
    receiver.answers += [DOWN]
    assert me.test(me.webhook(receiver))["state"] == "failed"


def test_a_dead_workers_destination_is_taken_over(me, receiver, tell):
    me.webhook(receiver)
    tell()
    Destination.objects.update(lease_token="dead", lease_until=timezone.now() + timedelta(minutes=1))
    assert me.send()[0]["state"] == "pending"
    Destination.objects.update(lease_until=timezone.now())
    assert me.send()[0]["state"] == "sent"


def test_the_scan_wakes_a_worker_for_what_is_due_and_otherwise_only_reads(me, receiver, tell, monkeypatch):
    webhook, woken = me.webhook(receiver), []
    tell(2)
    monkeypatch.setattr(outbox, "wake", woken.append)
    me.send()
    with CaptureQueriesContext(connection) as queries:
        sending.scan()
        sending.send_due(webhook["id"])
    assert woken == [webhook["id"]] and all(query["sql"].lstrip("(").startswith("SELECT") for query in queries)


def test_removing_a_destination_drops_what_waits_and_its_secrets(me, receiver, tell):
    webhook = me.webhook(receiver)
    tell()
    assert me.person.api.delete(f"/api/v1/notifications/destinations/{webhook['id']}").status_code == 204
    tell()
    assert [row["state"] for row in me.send()] == ["failed"] and receiver.posts == []
    assert Destination.objects.values_list("sealed_url", "sealed_secret").get() == ("", "")


@pytest.mark.django_db(transaction=True)
def test_workers_side_by_side_write_and_send_each_message_once(me, receiver):
    webhook, job = me.webhook(receiver), me.person.submit()
    Job.objects.update(sweep=Sweep.objects.create(owner=job.owner, name="rates", at_once=1))
    together = threading.Barrier(4)

    def work():
        for number in range(8):
            together.wait(30)
            notifications.tell_owner(job, f"Note {number}.")
            sending.send_due(webhook["id"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(aside, [work] * 4))
    me.send()
    assert sorted(post.json["text"][:6] for post in receiver.posts) == [f"Note {number}" for number in range(8)]


@pytest.mark.django_db(transaction=True)
def test_destinations_that_hang_take_only_their_own_threads(me, receiver, tell):
    over = threading.Event()
    with Receiver() as slow, ThreadPoolExecutor(sending.AT_ONCE) as pool:
        slow.answers += [lambda file: over.wait(60)] * sending.AT_ONCE
        hanging = []
        for _ in range(sending.AT_ONCE):
            slow.url += "x"
            hanging.append(me.webhook(slow)["id"])
        healthy = me.webhook(receiver)["id"]
        tell()
        try:
            for destination_id in hanging:
                pool.submit(aside, sending.send_due, destination_id)
            wait_until(lambda: len(slow.posts) == sending.AT_ONCE, 30, "the posts")
            sending.send_due(healthy)  # its thread is given back at once
            assert receiver.posts == []
            assert me.person.submit().state == "submitting"  # and no transaction is open
        finally:
            over.set()
    me.send()
    assert len(receiver.posts) == 1
