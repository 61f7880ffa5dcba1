"""What a tenant owns as its keys change, on both SQLite and PostgreSQL."""

import asyncio

from kentron.jobs.storage import listing, named_models, store, tenants
from kentron.jobs.storage.tenants import Tenants
from tests.jobs.rows import UNSHARED, add_model, new_dataset, new_job

OLD, OTHER, NEW = (digit * 64 for digit in "123")  # the hashes of keys


def start(database, unnamed=(), **named):
    """What a server does with its keys. Returns the owner of each."""
    registry = Tenants(database)
    owners = registry.register(named, unnamed)
    asyncio.run(registry.adopt())
    return owners


def ids_of(do, owner):
    datasets, _ = do(listing.list_datasets, owner, None, 99)
    return {row.id for row in do(listing.list_jobs, owner, {}, None, 99) + datasets}


def test_a_new_tenant_takes_over_a_keys_data_in_place_and_keeps_it_without_the_key(database, do):
    dataset = do(store.insert_dataset, new_dataset(owner=OLD), {})
    assert start(database, [OLD]) == {OLD: OLD}
    assert start(database, sales=[NEW, OLD]) == {NEW: OLD, OLD: OLD}
    assert ids_of(do, start(database, sales=[NEW])[NEW]) == {dataset.id}


def test_an_existing_tenant_gains_the_data_of_further_keys(database, do, monkeypatch):
    monkeypatch.setattr(tenants, "_BATCH_ROWS", 2)
    owner = start(database, sales=[NEW])[NEW]
    rows = [
        do(store.insert_job, new_job(owner=each, idempotency_key=key), {}, UNSHARED)
        for each, key in [(owner, "k"), (OLD, "k"), (OLD, "j"), (OLD, None), (OTHER, "k")]
    ]
    rows.append(do(store.insert_dataset, new_dataset(owner=OTHER), {}))
    assert start(database, sales=[OLD, OTHER]) == {OLD: owner, OTHER: owner}
    assert ids_of(do, owner) == {row.id for row in rows}
    assert [do(store.find_by_key, owner, key).id for key in "kj"] == [rows[0].id, rows[2].id]


def test_models_of_the_same_name_both_survive_when_their_keys_join(database, do):
    owner = start(database, sales=[NEW])[NEW]
    kept, renamed = (add_model(do, each, "segments").id for each in (owner, OLD))
    moved = add_model(do, OLD, "regions").id
    start(database, sales=[NEW, OLD])
    found = do(named_models.list_models, owner, "", 99)
    assert {name: version.id for name, version in found.items()} == {
        "regions": moved,
        "segments": kept,
        f"segments-{renamed[-8:]}": renamed,
    }


def test_a_key_that_leaves_its_tenant_takes_nothing_along(database, do):
    job = do(store.insert_job, new_job(owner=OLD), {}, UNSHARED)
    start(database, sales=[OLD, NEW])
    owners = start(database, [NEW], support=[OLD])
    assert ids_of(do, owners[OLD]) == ids_of(do, owners[NEW]) == set()
    assert ids_of(do, start(database, sales=[OTHER])[OTHER]) == {job.id}


def test_only_the_tenant_keyless_has_what_was_stored_without_keys(database, do):
    job = do(store.insert_job, new_job(owner=""), {}, UNSHARED)
    owners = start(database, keyless=[NEW], sales=[OTHER])
    assert (ids_of(do, owners[NEW]), ids_of(do, owners[OTHER])) == ({job.id}, set())
