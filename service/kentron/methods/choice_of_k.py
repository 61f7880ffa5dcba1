"""Gives a method's input to the policy for choosing k, and puts the verdict into words."""

from typing import Any

import numpy as np

from kentron.algorithms.arrays import Indices
from kentron.algorithms.choice.policy import Choice, Chooser
from kentron.algorithms.choice.screening import ScreenedRows
from kentron.algorithms.distances.principal_coordinates import principal_coordinates
from kentron.methods.distance_input import DistanceInput
from kentron.preprocessing.prepared import Prepared
from kentron.preprocessing.sampling import screened_rows
from kentron.tables.table import Notices

_MAX_MATRIX_ITEMS = 3000  # sampled from a proximity matrix, which is seldom much larger


def chooser_for_distances(data: DistanceInput) -> tuple[Chooser, Indices]:
    """Also return the positions of the chooser's rows in the space."""
    if isinstance(data.prepared, Prepared):
        screened, rows = screened_rows(data.prepared)
        return Chooser(screened), rows
    items = np.arange(data.space.count) if data.weights is None else np.flatnonzero(data.weights)
    items = np.sort(np.random.default_rng(0).permutation(items)[:_MAX_MATRIX_ITEMS])
    weights = None if data.weights is None else data.weights[items]
    screened = ScreenedRows(principal_coordinates(data.space, items), weights)
    return Chooser(screened), items[screened.kept]


def report_choice(choice: Choice, notices: Notices, evidence: str | None = None) -> dict[str, Any]:
    """Add the notices about a chosen k, and return the result's fields for it."""
    evidence = evidence or _evidence(choice)
    notices.add("k_chosen", f"No `k` was given, so {choice.k} was chosen. {evidence}")
    if choice.structure == "none":
        message = "No groups were found. Any k divides the rows, but into slices of one cloud."
        notices.add("no_structure", message)
    return {
        "structure": choice.structure,
        "evidence": evidence,
        "alternatives": choice.alternatives,
    }


def _evidence(choice: Choice) -> str:
    groups, parted = choice.chosen.groups, choice.parted
    if choice.structure == "none" and choice.lead:
        return "The rows are more clustered than noise, but no k that was tried gives two groups."
    if choice.structure == "none":
        return "No valley of density parts the rows, and they are no more clustered than noise."
    which = f"{parted or 'none'} of the {groups}" if parted < groups else f"each of the {groups}"
    valleys = f"valleys of density part {which} groups from its neighbours"
    if 1 < parted < groups:
        valleys = valleys.replace("its", "their")
    if strays := choice.k - groups:
        valleys += f"; {strays} more hold{'s' * (strays == 1)} only stray rows"
    if choice.structure == "clear":
        return f"The groups stand apart: {valleys}."
    doubt = "overlap" if parted < groups else "are only just apart"
    if not choice.lead:
        return f"The groups {doubt}: {valleys}."
    lead = f"The rows are more clustered than noise, by {choice.lead:,.0f} standard deviations"
    return f"{lead}, but the groups {doubt}: {valleys}."
