"""Updates through a folder, a URL and gloo."""

import functools
import json
import os
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import hansa
from hansa.sync import Folder, Receiver, Relay, Sender
from helpers import ROOT
from mock_s3 import SECRET, serving_s3
from sync_process import digest
from sync_runs import content, first_version, step, version


class Process:
    def __init__(self, role, first):
        command = [sys.executable, ROOT / "tests/sync_process.py", role, str(first)]
        settings = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        self.child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=settings
        )

    def tell(self, *words):
        print(json.dumps(words), file=self.child.stdin, flush=True)
        return self

    def answer(self):
        return json.loads(self.child.stdout.readline())

    def kill(self):
        self.child.kill()
        self.child.communicate()


def at(number, result=None):
    return [result, number, digest(version(number))]


@pytest.fixture
def start():
    processes = []

    def started(role, first=0):
        processes.append(Process(role, first))
        return processes[-1]

    yield started
    for process in processes:
        if process.child.returncode is None:
            process.kill()


@pytest.fixture(params=["disk", "s3"])
def place(request, here):
    if request.param == "disk":
        yield str(here / "new/updates"), None
        return
    with serving_s3() as service:
        yield f"s3://bucket/{here.name}", service.options


def test_killed_processes_catch_up_through_a_folder(start, place):
    def opened(role, first=0):
        process = start(role, first).tell("open_folder", *place)
        process.answer()
        return process

    server, trainer = opened("server"), opened("trainer")
    assert server.tell("poll").answer() == at(0, False)
    server.tell("poll_until", 30)
    assert trainer.tell("publish", 30).answer() == at(30)
    seen, *_ = server.answer()
    assert seen == {number: at(int(number))[2] for number in seen} and "30" in seen
    assert server.tell("poll").answer() == at(30, False)

    trainer.tell("publish", 10).answer()
    late = opened("server")
    assert late.tell("poll").answer() == server.tell("poll").answer() == at(40, True)

    trainer.tell("publish", 1000)
    server.tell("poll_until", 43).answer()
    trainer.kill()
    server.kill()
    assert opened("trainer", 25).tell("publish", 2).answer() == at(27)
    assert late.tell("poll").answer() == opened("server").tell("poll").answer() == at(27, True)


def names(folder="updates"):
    return sorted(name.split("-")[-1].lstrip("0") for name in os.listdir(folder))


def test_a_sender_that_dies_while_it_writes_leaves_nothing_behind(start, here):
    trainer = start("trainer")
    trainer.tell("open_folder", "updates", None).answer()
    trainer.tell("publish", 1).answer()
    assert trainer.tell("die_while_publishing").child.wait() == 9
    state = first_version()
    receiver = Receiver(state)
    assert Folder("updates").poll(receiver) and content(state) == content(version(1))
    assert "2.update.partial" in names()
    Folder("updates").publish(Sender(version(5), version=5))
    assert names() == ["5.snapshot"]


class Run:
    def __init__(self, path="updates", **options):
        self.state = first_version()
        self.sender, self.folder = Sender(self.state), Folder(path, snapshot_every=4, **options)
        self.folder.publish(self.sender)

    def advance(self, count, published=True):
        for _ in range(count):
            update = self.sender.update(step(self.state, self.sender.version + 1))
            if published:
                self.folder.publish(self.sender, update)
        return self


def damage(pattern):
    [path] = Path("updates").glob(pattern)
    path.write_bytes(path.read_bytes()[:-1])


@pytest.fixture
def server(here):
    state = first_version()
    receiver = Receiver(state)

    def poll(path="updates"):
        """Returns the version, whose weights it must have."""
        Folder(path).poll(receiver)
        assert content(state) == content(version(receiver.version))
        return receiver.version

    poll.state, poll.receiver = state, receiver
    return poll


def test_old_files_are_cleared_and_others_left(here):
    Path("updates").mkdir()
    Path("updates/notes.update").touch()
    Run().advance(13)
    updates = [f"{number}.update" for number in range(9, 14)]
    assert names() == sorted(["8.snapshot", "12.snapshot", *updates, "notes.update"])


def test_a_server_reads_no_snapshot_that_it_can_do_without(server):
    run = Run().advance(5)
    for path in Path("updates").glob("*.snapshot"):
        path.write_bytes(b"")
    assert server() == 5
    run.advance(2)
    assert server() == 7


def test_updates_that_were_never_published_are_made_up_for(server):
    run = Run().advance(1)
    assert server() == 1
    run.advance(1, published=False).advance(1)
    assert server() == 3
    run.advance(1, published=False).folder.publish(run.sender)
    assert server() == 4


def test_a_damaged_update_holds_a_server_up_only_until_the_next_snapshot(server):
    run = Run().advance(3)
    damage("*2.update")
    with pytest.raises(hansa.DataError, match=r"000000002\.update.*cut short"):
        server()
    assert (server.receiver.version, content(server.state)) == (1, content(version(1)))
    run.advance(2)
    assert server() == 5


def test_a_damaged_snapshot_is_passed_by_through_the_one_before(server):
    Run().advance(9)
    damage("*8.snapshot")
    assert server() == 9


def test_weights_that_something_else_changed_are_mended(server):
    run = Run().advance(6)
    assert server() == 6
    server.state["frozen"][0] += 1
    run.advance(1)
    assert server() == 7


def test_a_folder_of_another_model_is_named(server):
    Folder("updates").publish(Sender({"other": first_version()["half"]}))
    with pytest.raises(hansa.WrongBaseError, match=r"\.snapshot.*other weights"):
        server()


def test_a_relay_starts_from_a_snapshot(here):
    Run().advance(2)
    whole = []
    relay = Relay(lambda name, change: name == "embed" and whole.append(change.positions is None))
    assert Folder("updates").poll(relay)
    assert (relay.version, whole) == (2, [True, False, False])


def test_a_poll_can_stop_at_a_version(here):
    Run().advance(10)
    state = first_version()
    folder, receiver = Folder("updates"), Receiver(state)
    with pytest.raises(hansa.ArgumentError, match="version 3 is older than any"):
        folder.poll(receiver, until=3)
    for until, reached, written in (6, 6, True), (5, 6, False), (9, 9, True), (99, 10, True):
        assert folder.poll(receiver, until=until) is written
        assert (receiver.version, content(state)) == (reached, content(version(reached)))


def test_publishing_may_lag_behind_the_sender(server):
    run = Run()
    updates = [run.sender.update(step(run.state, number)) for number in (1, 2, 3)]
    for number, update in enumerate(updates, 1):
        run.folder.publish(run.sender, update)
        assert server() == number
    assert names() == [".snapshot", "1.update", "2.update", "3.update"]


def test_only_the_newest_sender_may_publish(server):
    old = Run().advance(6)
    assert server() == 6
    new = Run().advance(1)
    with pytest.raises(hansa.ExistingFileError, match="a newer sender"):
        Folder("./updates/").publish(old.sender)
    with pytest.raises(hansa.ArgumentError, match="not from this sender"):
        new.folder.publish(new.sender, old.sender.update(old.state))
    assert server() == 1


def test_other_file_systems_and_a_plain_web_server(server, here):
    Run(f"memory://{here.name}/updates").advance(9)
    assert server(f"memory://{here.name}/updates") == 9
    Run().advance(10)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=here)
    ) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{web.server_port}/updates/"
        try:
            assert server(url) == 10
            with pytest.raises(hansa.UnsupportedError, match="cannot be written over HTTP"):
                Run(url)
        finally:
            web.shutdown()


def test_a_refusal_does_not_pass_as_an_empty_folder_or_show_the_secret(server):
    with serving_s3() as service:
        service.is_forbidden = True
        with pytest.raises(hansa.FileError, match="s3://bucket/updates") as caught:
            Folder("s3://bucket/updates", storage_options=service.options).poll(server.receiver)
    assert SECRET not in str(caught.value)


def test_killed_processes_catch_up_through_gloo(start, here):
    pytest.importorskip("torch")
    groups = iter(range(9))

    def join(*members, how="join"):
        path = str(here / f"group-{next(groups)}")
        for member in [each.tell(how, path, rank, len(members)) for rank, each in enumerate(members)]:
            assert member.answer()[0] is None

    def exchange(count, trainer, *servers):
        members = [trainer.tell("send", count), *(each.tell("receive") for each in servers)]
        return [each.answer() for each in members]

    trainer, first, second = start("trainer"), start("server"), start("server")
    join(trainer, first, second)
    assert exchange(1, trainer, first, second) == [at(1, False), at(1, True), at(1, True)]
    assert exchange(0, trainer, first, second) == [at(1, False), at(1, False), at(1, False)]
    assert exchange(3, trainer, first, second) == [at(4, True)] * 3
    first.tell("spoil").answer()
    assert exchange(1, trainer, first, second) == [at(5, True)] * 3

    second.kill()
    trainer.tell("send", 1)
    assert "Error" in trainer.answer()[0]
    second = start("server")
    join(trainer, first, second)
    assert exchange(0, trainer, first, second) == [at(6, True)] * 3

    trainer.kill()
    assert "Error" in first.tell("receive").answer()[0]
    trainer = start("trainer", 3)
    join(first, trainer, second, how="join_without_a_default")
    assert exchange(1, trainer, first, second) == [at(4, True)] * 3

    members = trainer.tell("send_nonsense"), first.tell("receive"), second.tell("receive")
    assert [each.answer()[0].split(":")[0] for each in members] == ["DataError", "Error", "Error"]

    second.tell("become_another_model").answer()
    sent, taken, refused = exchange(1, trainer, first, second)
    assert "1 of the receivers refused" in sent[0] and "other weights" in refused[0] and taken == at(5, True)

    second.tell("become_a_faulty_relay").answer()
    assert exchange(0, trainer, first, second)[2][0] is True
    assert exchange(1, trainer, first, second)[2][:2] == ["ZeroDivisionError: division by zero", 6]
