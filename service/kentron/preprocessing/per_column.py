"""Options that take one value for all columns, or one for each column named."""

from collections.abc import Callable

from kentron.errors import OptionError, listed, quoted
from kentron.preprocessing.features import Feature
from kentron.preprocessing.prepared import Prepared


def per_feature[Value: str](
    prepared: Prepared,
    option: str,
    given: Value | dict[str, Value] | None,
    applies: Callable[[Feature], bool],
) -> list[Value | None]:
    """The user's value for each feature that the option `applies` to, and None for any other."""
    features = prepared.preprocessor.features
    if not isinstance(given, dict):
        return [given if applies(feature) else None for feature in features]
    positions = {feature.name: position for position, feature in enumerate(features)}
    values: list[Value | None] = [None] * len(features)
    for key, value in given.items():
        name = prepared.sample.find(key, option).name
        if name not in positions:
            why = prepared.ignored[name]
            raise OptionError(f"`{option}` names {quoted(name)}, which is not used: {why}.")
        if applies(feature := features[position := positions[name]]):
            if values[position] not in (None, value):
                raise OptionError(f"`{option}` names {quoted(name)} twice.")
            values[position] = value
        elif value != "none":
            raise OptionError(
                f"{option}={value} does not apply to {quoted(name)}, whose type is {feature.type}. "
                f"Leave it out of `{option}`, or change `types`."
            )
    for place in prepared.preprocessor.places:
        if len(shared := {values[at] for at in place.columns} - {None}) > 1:
            names = listed(features[at].name for at in place.columns)
            raise OptionError(f"{names} are one place, so give them the same `{option}`.")
        values[place.latitude] = values[place.longitude] = next(iter(shared), None)
    return values
