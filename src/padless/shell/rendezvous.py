"""Creating the process group again after torchrun has restarted the ranks."""

import os
import time
import uuid

import torch
import torch.distributed as dist

from padless.shell.cluster import may_be_restart


def rejoin_process_group(device: torch.device) -> None:
    """After a possible restart by torchrun, create the process group under new store keys.

    torchrun's key-value store still holds the addresses of the dead ranks under the usual keys.
    """
    if not may_be_restart() or os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        return  # Lightning creates the process group, as usual.
    store, rank, world_size = next(dist.rendezvous("env://"))
    store = dist.PrefixStore(new_prefix(store, rank, world_size), store)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=world_size)


def new_prefix(store: dist.Store, rank: int, world_size: int) -> str:
    """Return a random prefix for store keys, which rank 0 chooses and sends to the other ranks.

    The restart count can't serve as the prefix, because each node counts restarts separately.
    """
    random_id = uuid.uuid4().hex
    if rank > 0:
        # Ask for the reply under a new key, which can't hold a value from before the restart.
        store.set(f"asking/{rank}", random_id)
        prefix = store.get(random_id).decode()
        store.add(prefix, 1)  # Confirm that the prefix has arrived.
        return prefix
    # Rank 0 repeats its replies until all ranks confirm, as a request may be from a dead rank.
    while store.add(random_id, 0) < world_size - 1:
        for other_rank in range(1, world_size):
            reply_key = store.get(f"asking/{other_rank}").decode()
            store.set(reply_key, random_id)
        time.sleep(0.05)
    return random_id
