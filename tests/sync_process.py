"""A trainer or a server as a process of its own. It obeys each line of its input, and answers in JSON."""

import datetime
import hashlib
import json
import os
import sys

from hansa import sync
from sync_runs import content, step, version


def digest(state):
    return hashlib.sha256(b"".join(content(state).values())).hexdigest()


class Process:
    def __init__(self, role, first):
        self.state = version(first)
        self.end = sync.Sender(self.state, version=first) if role == "trainer" else sync.Receiver(self.state)

    def update(self):
        return self.end.update(step(self.state, self.end.version + 1))

    def open_folder(self, path, options):
        self.folder = sync.Folder(path, snapshot_every=4, storage_options=options)

    def publish(self, count):
        self.folder.publish(self.end)
        for _ in range(count):
            self.folder.publish(self.end, self.update())

    def die_while_publishing(self):
        os.replace = os.rename = lambda *_: os._exit(9)
        self.publish(1)

    def poll(self):
        return self.folder.poll(self.end)

    def poll_until(self, last):
        """Returns each version that it saw, with its weights."""
        seen = {}
        while self.end.version < last:
            if self.poll():
                seen[self.end.version] = digest(self.state)
        return seen

    def join(self, path, rank, size):
        import torch.distributed as dist

        if dist.is_initialized():
            dist.destroy_process_group()
        timeout = datetime.timedelta(seconds=120)
        dist.init_process_group("gloo", f"file://{path}", timeout, size, rank)
        self.group = None

    def join_without_a_default(self, path, rank, size):
        import torch.distributed as dist

        if dist.is_initialized():
            dist.destroy_process_group()
        self.group = dist.ProcessGroupGloo(dist.FileStore(path, size), rank, size)

    def send(self, count):
        updates = [self.update() for _ in range(count)]
        return sync.send(self.end, updates[-1] if updates else None, group=self.group)

    def send_nonsense(self):
        sync.send(self.end, b"nonsense", group=self.group)

    def receive(self):
        return sync.receive(self.end, group=self.group)

    def spoil(self):
        self.state["frozen"][0] += 1

    def become_a_faulty_relay(self):
        self.end = sync.Relay(lambda _, change: change.positions is None or 1 / 0)

    def become_another_model(self):
        self.end = sync.Receiver({"other": self.state["half"]})


if __name__ == "__main__":
    process = Process(sys.argv[1], int(sys.argv[2]))
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            result = getattr(process, name)(*arguments)
        except Exception as error:
            result = f"{type(error).__name__}: {error}"
        print(json.dumps([result, process.end.version, digest(process.state)]), flush=True)
