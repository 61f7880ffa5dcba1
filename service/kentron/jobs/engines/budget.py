"""Divides one total of memory among the running calls."""

from dataclasses import dataclass


@dataclass(eq=False)
class Claim:
    """One call's part of the budget, in bytes."""

    reserved: float
    is_backfill: bool  # whether the call started ahead of one that waits for memory
    used: float = 0  # as last measured

    @property
    def size(self) -> float:
        return max(self.reserved, self.used)


class MemoryBudget:
    """No call waits while it holds memory, so there is no deadlock.

    A call that is refused more gives up all that it has, and queues again with its need known. The
    next such call cannot starve: later ones start ahead of it only within what it will not need.
    """

    def __init__(self, total: float) -> None:
        self.total = total
        self.claims: dict[object, Claim] = {}  # by worker, oldest first
        self._awaited = 0.0

    def open(self, worker: object, size: float) -> None:
        self.claims[worker] = Claim(size, is_backfill=bool(self._awaited))

    def close(self, worker: object) -> None:
        del self.claims[worker]

    def extend(self, worker: object, size: float) -> bool:
        """Raise a running call's reservation to `size`, if there is room."""
        claim = self.claims[worker]
        if size > claim.reserved and self.has_room(size, claim.is_backfill, besides=claim):
            claim.reserved = size
        return size <= claim.reserved

    def hold_back(self, size: float) -> None:
        """Keep calls that start from now on out of the way of one that waits for `size`."""
        self._awaited = size
        for claim in self.claims.values():
            claim.is_backfill = False

    def has_room(self, size: float, is_backfill: bool, besides: Claim | None = None) -> bool:
        others = [claim for claim in self.claims.values() if claim is not besides]
        taken = sum(claim.size for claim in others)
        if is_backfill:
            taken = max(taken, self._awaited + sum(c.size for c in others if c.is_backfill))
        return taken + size <= self.total

    def next_need(self, worker: object, size: float = 0) -> float:
        """What a call that must start again should reserve. Doubling keeps such restarts few."""
        return min(max(size, 2 * self.claims[worker].size), self.total)
