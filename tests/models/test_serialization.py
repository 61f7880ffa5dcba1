from inspect import signature

import orjson
import pytest

from kentron.errors import JobStateError
from kentron.models.serialization import ATTRIBUTES, STORED_AS, decode_model


@pytest.mark.parametrize("kind", STORED_AS, ids=lambda kind: kind.__name__)
def test_every_attribute_of_a_model_is_stored(kind):
    """A new attribute needs a new format, or it would be lost between a fit and `predict`."""
    beside = {"cluster_names"}  # a file of their own, so that naming copies no model
    assert set(signature(kind).parameters) - beside == set(ATTRIBUTES[STORED_AS[kind]].values())


def test_a_later_format_is_refused():
    with pytest.raises(JobStateError, match="newer Kentron"):
        decode_model(orjson.dumps({"format": 3}), {}.get)
