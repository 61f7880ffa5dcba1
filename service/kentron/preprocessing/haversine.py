"""The columns that metric=haversine measures: one latitude and one longitude."""

from kentron.errors import OptionError, listed, quoted
from kentron.preprocessing.features import Feature
from kentron.preprocessing.place_inference import named_pairs, typed_pairs
from kentron.preprocessing.selection import Selection
from kentron.schemas.options import TableOptions
from kentron.tables.table import Notices

_ADVICE = "Name the two in `columns`, the latitude first."


def narrow_to_place(selection: Selection, options: TableOptions, notices: Notices) -> None:
    """Type one pair of the used columns as a place, and ignore the others."""
    columns = list(selection.used)
    features = [
        Feature(column.name, declared if declared in ("latitude", "longitude") else "ratio")
        for column, declared in selection.used.items()
    ]
    free = [at for at, declared in enumerate(selection.used.values()) if declared is None]
    pairs = typed_pairs(features) or named_pairs(features, free, free)
    if not pairs and len(free) == len(columns) == 2:
        pairs = [_unnamed_pair([column.name.casefold() for column in columns])]
        latitude, longitude = (quoted(columns[at].name) for at in pairs[0])
        message = f"Took {latitude} for the latitude, and {longitude} for the longitude."
        notices.add("place_order", f"{message} If they are the other way round, say so in `types`.")
    is_asked_for = options.columns or len(columns) - len(free) > 2
    if len(pairs) != 1 or (is_asked_for and len(columns) > 2):
        names = listed(column.name for column in columns)
        raise OptionError(
            f"metric=haversine needs one latitude and one longitude, but has {names}. {_ADVICE}"
        )
    kinds = dict(zip(pairs[0], ("latitude", "longitude"), strict=True))
    for at, column in enumerate(columns):
        if at in kinds:
            selection.used[column] = "latitude" if kinds[at] == "latitude" else "longitude"
        else:
            del selection.used[column]
            selection.ignored[column.name] = "haversine measures only the place"


def _unnamed_pair(names: list[str]) -> tuple[int, int]:
    """The latitude comes first, as in scikit-learn, but on a map it is y."""
    return (1, 0) if names == ["x", "y"] else (0, 1)
