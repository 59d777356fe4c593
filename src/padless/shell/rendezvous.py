"""How ranks meet again after torchrun has restarted them."""

import os
import time
import uuid

import torch
import torch.distributed as dist

from padless.shell.cluster import may_be_restart


def rejoin_process_group(device: torch.device) -> None:
    """torchrun's store still holds the addresses of the dead ranks, so meet under new keys."""
    if not may_be_restart() or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return  # Lightning makes the group, as usual
    store, rank, ranks = next(dist.rendezvous("env://"))
    store = dist.PrefixStore(new_prefix(store, rank, ranks), store)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=ranks)


def new_prefix(store: dist.Store, rank: int, ranks: int) -> str:
    """Rank 0's, which it sends to a new key of each rank. Nodes may count restarts differently."""
    own = uuid.uuid4().hex
    if rank:
        store.set(f"asking/{rank}", own)
        prefix = store.get(own).decode()
        store.add(prefix, 1)
        return prefix
    while store.add(own, 0) < ranks - 1:
        for other in range(1, ranks):
            store.set(store.get(f"asking/{other}").decode(), own)
        time.sleep(0.05)
    return own
