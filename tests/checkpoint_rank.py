"""One rank of the distributed checkpoint test: ACTION FOLDER RANK RANKS STORE."""

import os
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Replicate, Shard, distribute_tensor

from hansa.distributed import HansaStorageReader, HansaStorageWriter


def whole_state(seed):
    torch.manual_seed(seed)
    return {
        "rows": (torch.randn(1001, 600) * 0.02).bfloat16(),
        "columns": torch.randn(30, 51),
        "complex": torch.randn(5, 3, dtype=torch.complex128),
        "everywhere": torch.randn(7),
        "scalar": torch.randn(()),
        "settings": {"step": seed, "name": f"run {seed}"},
    }


def sharded(state, mesh, flipped):
    placements = {
        "rows": Shard(int(flipped)),
        "columns": Shard(1 - flipped),
        "complex": Shard(0),
        "everywhere": Replicate(),
    }
    return state | {
        name: distribute_tensor(state[name], mesh, [placement], src_data_rank=None)
        for name, placement in placements.items()
    }


def main(action, folder, rank, ranks, store):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=int(rank), world_size=int(ranks))
    mesh = init_device_mesh("cpu", (int(ranks),))
    if action == "save":
        dcp.save(sharded(whole_state(1), mesh, False), storage_writer=HansaStorageWriter(folder))
    elif action == "save as a delta":
        earlier = whole_state(1)
        earlier["rows"][::10] += 1
        dcp.save(sharded(earlier, mesh, False), storage_writer=HansaStorageWriter("earlier"))
        dcp.save(
            sharded(whole_state(1), mesh, False), storage_writer=HansaStorageWriter(folder, base="earlier")
        )
    else:
        state = sharded(whole_state(2), mesh, True)
        dcp.load(state, storage_reader=HansaStorageReader(folder))
        for name, expected in sharded(whole_state(1), mesh, True).items():
            pair = [
                each.to_local() if isinstance(each, DTensor) else each for each in (state[name], expected)
            ]
            assert torch.equal(*pair) if name != "settings" else pair[0] == pair[1], name
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
