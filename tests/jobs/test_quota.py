"""Measuring a tenant's storage, and holding room in it."""

import asyncio

from kentron.errors import QuotaExceededError
from kentron.jobs.storage import quota, store
from kentron.jobs.storage.blobs import Part, inline
from kentron.jobs.storage.quota import Quota, stored_bytes
from tests.jobs.rows import add_model, new_dataset, new_job

BLOB = Part(1000, blob="b" * 32)


async def has_room(limits, size, owner=""):
    try:
        async with limits.reserving(owner, size):
            return True
    except QuotaExceededError:
        return False


def test_a_shared_blob_counts_once_and_until_its_last_holder_goes(do):
    dataset = do(store.insert_dataset, new_dataset(), {"input": BLOB})
    do(store.insert_dataset, new_dataset(owner="b"), {"input": inline(b"other")})
    do(store.insert_dataset, new_dataset(expires_at=1), {"input": inline(b"expired")})
    shared = store.SharedInputs({"input": dataset.id}, None)
    for _ in range(3):
        do(store.insert_job, new_job(result="[1]"), {"labels": inline(b"12345")}, shared)
    each_job = len("{}" + "[1]" + "12345")
    assert do(stored_bytes, "") == 1000 + len("{}") + 3 * each_job
    do(store.delete_dataset, "", dataset.id)
    assert do(stored_bytes, "") == 1000 + 3 * each_job
    assert do(stored_bytes, "nobody") == 0


def test_every_version_of_a_model_counts_for_its_owner(do):
    for _ in range(2):
        add_model(do, "a", "segments", model=inline(b"12345"))
    assert do(stored_bytes, "a") >= 2 * len("12345")
    assert do(stored_bytes, "b") == 0


def test_writes_in_progress_cannot_share_the_same_room(database):
    async def main():
        limits = Quota(database, 100)
        async with limits.reserving("", 60):
            assert not await has_room(limits, 41)
            assert await has_room(limits, 100, "another")
        assert await has_room(limits, 100)

    asyncio.run(main())


def test_a_tenant_that_is_slow_to_measure_is_still_limited_and_gains_by_deleting(
    database, monkeypatch
):
    monkeypatch.setattr(quota, "_QUICK_SECONDS", 0)
    monkeypatch.setattr(quota, "_REST_FACTOR", 1e6)

    async def main():
        limits, dataset = Quota(database, 1500), new_dataset()
        async with limits.reserving("", 1000):
            await database.write(store.insert_dataset, dataset, {"input": BLOB})
        assert not await has_room(limits, 1000)
        await database.write(store.delete_dataset, "", dataset.id)
        assert not await has_room(limits, 1000)  # it was not measured again
        limits.note_deletion("")
        assert await has_room(limits, 1000)

    asyncio.run(main())
