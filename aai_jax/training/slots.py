"""The members that are on the devices now, stacked along one axis."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jaxtyping import Float, Int

from aai_jax.models.losses import Term
from aai_jax.training import hosts
from aai_jax.training.capacity import Capacity
from aai_jax.training.job import Job
from aai_jax.training.member import Member
from aai_jax.training.packing import Column, Tables, over_shards
from aai_jax.training.programs import MEMBERS, SPLIT, WHOLE, keep_best, make_programs
from aai_jax.training.step import DATA

LONGEST_CHUNK = 32  # Steps.
SPARE_DEPTH = 1.05


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _pick(tree: Any, index: int) -> Any:
    return jax.tree.map(lambda stack: np.array(stack[index]), tree)


class Slots:
    def __init__(self, job: Job, capacity: Capacity) -> None:
        self.job, self.capacity = job, capacity
        self.members: dict[int, Member] = {}
        devices = np.array(jax.devices()[: capacity.devices * capacity.shards])
        self._mesh = Mesh(devices.reshape(-1, capacity.shards), (MEMBERS, DATA))
        self._split = NamedSharding(self._mesh, SPLIT)
        self._corpus = hosts.put(job.corpus, NamedSharding(self._mesh, WHOLE))
        self._cache = jax.tree.map(self._blank_rows, job.encodings) if capacity.cached else None
        self._shard_tiles = job.training_tiles if capacity.shards == 1 else 0
        if capacity.shards > 1:
            self._shared_out(job.planners[job.members[0]].epoch(0))
        self.programs = make_programs(job.step, self._mesh, self._shard_tiles)

    def _shared_out(self, tables: np.ndarray) -> np.ndarray:
        """The rare batch that shares out worse than all before it costs a compilation."""
        packing = self.job.planners[self.job.members[0]].packing
        lanes = self.capacity.shards * self.job.step.grid.lanes
        tables, tiles = over_shards(tables, packing, lanes)
        if tiles > self._shard_tiles:
            self._shard_tiles = math.ceil(SPARE_DEPTH * tiles)
            self.programs = make_programs(self.job.step, self._mesh, self._shard_tiles)
        return tables

    def _blank_rows(self, batch: jax.ShapeDtypeStruct) -> jax.Array:
        rows = self.capacity.slots * self.job.cached_batches * batch.shape[0]
        return jnp.zeros((rows, *batch.shape[1:]), batch.dtype, device=self._split)

    def _padded_members(self) -> list[Member]:
        """An empty slot holds a copy of any member, and gets empty batches."""
        spare = next(iter(self.members.values()))
        return [self.members.get(slot, spare) for slot in range(self.capacity.slots)]

    def _turns(
        self, tables: Mapping[int, Tables], batches: int
    ) -> Iterator[tuple[dict[int, int], Int[np.ndarray, "device batch place 8"], np.ndarray]]:
        """Deals slots' tables out, so that each device attends to at most one slot at a time."""
        devices, each = self.capacity.devices, self.capacity.slots_each
        for local in sorted({slot % each for slot in tables}):
            due = {slot // each: slot for slot in tables if slot % each == local}
            dealt = self._blank_tables(devices, batches)
            for device, slot in due.items():
                dealt[device, : len(tables[slot])] = tables[slot]
            yield due, dealt, np.where(np.isin(range(devices), list(due)), local, -1).astype("i4")

    def _blank_tables(self, rows: int, batches: int) -> Int[np.ndarray, "row batch place 8"]:
        return np.zeros((rows, batches, self.job.step.grid.utterances, len(Column)), np.int32)

    def download(self) -> None:
        """Brings the members' own `state` and `best` up to date."""
        if self.members:
            stacks = hosts.fetch((self._state, self._best))
            for slot, member in self.members.items():
                member.state, member.best = _pick(stacks, slot)

    def seat(self, newcomers: Sequence[Member]) -> None:
        """Fills free slots. Those that stay must have been downloaded since their last step."""
        free = [slot for slot in range(self.capacity.slots) if slot not in self.members]
        seated = dict(zip(free, newcomers, strict=False))
        self.members |= seated
        for member in newcomers:
            self.job.start(member)
        trees = [(member.state, member.best, member.inherited) for member in self._padded_members()]
        self._state, self._best, self._frozen = hosts.put(_stack(trees), self._split)
        if self._cache is not None:
            tables = {slot: self.job.planners[m].everything for slot, m in seated.items()}
            for _, *instructions in self._turns(tables, self.job.cached_batches):
                arguments = self._corpus, self._cache, self._frozen, *instructions
                self._cache = self.programs.encode(*arguments)

    def release(self) -> None:
        """Frees the devices' memory for other slots."""
        del self._corpus, self._cache, self._state, self._best, self._frozen

    def addressed(self, slot: int, member: Member, tables: Tables) -> Tables:
        """The member's tables, pointing at the slot's part of the cache if there is one."""
        if not self.capacity.cached:
            return tables
        first = slot % self.capacity.slots_each * self.job.cached_batches
        return self.job.planners[member].with_cache_columns(tables, self.job.step.grid, first)

    def chunk(self, tables: Mapping[int, Tables]) -> tuple[Any, ...]:
        """The arguments for equally many steps in every seated slot. They serve one call."""
        steps = self._blank_tables(self.capacity.slots, LONGEST_CHUNK)
        counts = np.zeros(self.capacity.devices, np.int32)
        for slot, own in tables.items():
            steps[slot, : len(own)] = own
            counts[slot // self.capacity.slots_each] = len(own)
        steps = self._shared_out(steps) if self.capacity.shards > 1 else steps
        knobs = _stack([self.job.knobs(member) for member in self._padded_members()])
        return self._corpus, self._state, self._cache, self._frozen, knobs, steps, counts

    def train(
        self, chunk: tuple[Any, ...]
    ) -> dict[str, tuple[Float[np.ndarray, "slot step"], Float[np.ndarray, "slot step"]]]:
        """Gives each term's totals and counts."""
        self._state, sums = self.programs.train(*chunk)
        return hosts.fetch(sums)

    def validate(self, tables: Mapping[int, Tables]) -> dict[int, dict[str, Term]]:
        """Each slot's terms for every place of its tables."""
        batches = max(self.job.validation_batches, 1)
        shards = self.capacity.shards
        groups = shards * math.ceil(batches / (shards * self.capacity.slots_each))
        terms: dict[int, dict[str, Term]] = {}
        for due, dealt, local in self._turns(tables, groups * math.ceil(batches / groups)):
            grouped = dealt.reshape(len(dealt), groups, -1, *dealt.shape[2:])
            arguments = self._corpus, self._state.trained, self._cache, self._frozen, grouped, local
            by_device = hosts.fetch(self.programs.validate(*arguments))
            terms |= {slot: _pick(by_device, device) for device, slot in due.items()}
        return terms

    def keep_best(self, slots: Sequence[int]) -> None:
        improved = np.isin(range(self.capacity.slots), slots)
        self._best = keep_best(self._best, self._state.trained, improved)
