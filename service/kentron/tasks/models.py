"""A job's model, among its files."""

from kentron.models.model import Model
from kentron.models.serialization import DOCUMENT, decode_model, encode_model
from kentron.tasks.work import Work

__all__ = ["Model", "load_model", "save_model"]


def save_model(work: Work, model: Model) -> None:
    document, arrays = encode_model(model)
    for name, array in arrays.items():
        work.write_array(name, array)
    work.write(DOCUMENT, document)


def load_model(work: Work, holder: str = "source/") -> Model:
    return decode_model(work.read(holder + DOCUMENT), lambda name: work.read_array(holder + name))
