"""Reading the keys from the settings."""

import pytest

from kentron.api.keys import Grant, Role, hash_key, read_grants
from kentron.errors import SetupError
from kentron.settings import Settings


@pytest.mark.parametrize("key", ["plain", "sales:write:key", "a=b c;'\"{}#$", "clé"])
def test_any_unnamed_key_stays_whole_and_can_be_given_a_tenant(key):
    unnamed = read_grants(Settings(api_keys=f" {key} ,{key},"))
    assert unnamed == {hash_key(key): Grant(None, Role.WRITE)}
    named = read_grants(Settings(tenant_keys=f"\nsales:read:{key},\n"))
    assert named == {hash_key(key): Grant("sales", Role.READ)}


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("secret", "TENANT:write:KEY"),
        ("sales:secret", "TENANT:write:KEY"),
        ("sales:secret:write", "TENANT:write:KEY"),
        ("sales:write: ", "TENANT:write:KEY"),
        (":write:secret", "name"),
        ("Sales:write:secret", "name"),
        ("a" * 64 + ":write:secret", "name"),
        ("sales:write:secret\nsales:read:secret2", "commas"),
        ("sales:read:secret-named", "repeats"),
        ("sales:read:secret-unnamed", "repeats"),
    ],
)
def test_a_bad_entry_is_named_by_its_position_only(entry, words):
    settings = Settings(api_keys="secret-unnamed", tenant_keys=f"a:write:secret-named,{entry}")
    with pytest.raises(SetupError, match=f"entry 2 .*{words}") as raised:
        read_grants(settings)
    assert "secret" not in str(raised.value)
