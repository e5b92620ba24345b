"""One of two hosts, each with two CPU devices. It stores what it computed."""

import pickle
import sys
from pathlib import Path

import jax

from aai_jax.experiments.hardware import Hosts, join_hosts, start_jax
from aai_jax.models.dp_vae import acoustic_vae
from aai_jax.training.capacity import Capacity
from tests.support.corpora import TINY_NETWORK
from tests.support.jobs import make_job, states_after

if __name__ == "__main__":
    folder, port, index = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
    jax.config.update("jax_num_cpu_devices", 2)
    join_hosts(Hosts(f"127.0.0.1:{port}", 2, index), cpu=True)
    start_jax(cpu=True)
    job = make_job(pickle.loads((folder / "prepared").read_bytes()), acoustic_vae(TINY_NETWORK))
    states = list(states_after(job, Capacity(1, 3, False, shards=4), (1, 10)))
    (folder / f"host{index}").write_bytes(pickle.dumps(states))
