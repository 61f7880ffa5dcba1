"""The sharing of the queue among tenants."""

import pytest

from kentron.jobs.backlog import Backlog
from tests.jobs.rows import new_job


def fill(backlog, owner, tenants):
    jobs = []
    while not backlog.refusal(owner, tenants):
        jobs.append(new_job(owner=owner))
        backlog.add(jobs[-1])
    return jobs


@pytest.mark.parametrize("tenants", [1, 2, 3, 20])
@pytest.mark.parametrize("limit", [1, 2, 3, 8, 101])
def test_every_tenant_has_room_whatever_the_others_send(limit, tenants):
    backlog = Backlog(limit)
    counts = [len(fill(backlog, str(owner), tenants)) for owner in range(tenants)]
    assert min(counts) >= max(1, limit // (2 * tenants))
    assert sum(counts) == max(limit, tenants)


def test_a_shared_place_that_one_tenant_frees_is_open_to_another():
    backlog = Backlog(8)
    first, second = fill(backlog, "a", 2), fill(backlog, "b", 2)
    assert (len(first), len(second)) == (6, 2)
    backlog.add(first[0])
    for _ in range(2):
        backlog.remove(first[0].id)
    assert len(fill(backlog, "b", 2)) == 1
