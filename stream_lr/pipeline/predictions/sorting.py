"""Tells the rows of a batch from its labels, and refuses what is neither."""

from functools import partial
from typing import NamedTuple

import numpy as np

from stream_lr.arrays import Flags, Floats, Ints
from stream_lr.features.encoder import Encoder
from stream_lr.kernels.waiting import matching as k
from stream_lr.rows.batch import Reason, Refusal
from stream_lr.rows.cells import LARGEST
from stream_lr.rows.columns import Cells, Rows, numeric_cells, rows_from_cells
from stream_lr.rows.ranges import out_of_range
from stream_lr.settings.model import ModelSettings
from stream_lr.settings.roles import is_candidate


class Sorted(NamedTuple):
    kinds: Ints  # As matching.py has them.
    revises: Flags  # It may be a later version of a database's row.
    refusals: list[Refusal]
    skipped: Flags
    refused_labels: int
    usual: list[str]


def sort_rows(
    rows: Rows, targets: Floats, has_id: Flags, is_label: Flags, usual: list[str], settings: ModelSettings
) -> Sorted:
    """`is_label` marks those from the labels' own source. `usual` is what the last batch's gave."""
    has_target = ~np.isnan(targets)
    is_update, revises, is_change, had_target = _changes(rows, settings.target)
    is_row = ~(is_label | has_target)
    is_whole, usual = _with_features(rows, is_row, has_target & ~is_label & ~is_update, usual, settings)
    skipped = (had_target & has_target) | (is_label & is_change & ~has_target)
    is_label = ~(is_row | is_whole | skipped)
    kinds = k.ROW * is_row + k.WHOLE * is_whole + k.LABEL * is_label
    kinds[~has_id] = (k.LONE * is_row + k.LONE_WHOLE * is_whole)[~has_id]

    odd = np.flatnonzero((is_label | is_whole) & ~(abs(targets) <= LARGEST))
    refusals = _bad_targets(rows, targets, odd, settings)
    sound = np.ones(len(rows), np.bool_)
    for refusal in refusals:
        sound[refusal.rows] = False
    for refusal in out_of_range(rows, settings, is_label):
        refusals.append(refusal._replace(rows=refusal.rows[(sound & ~skipped)[refusal.rows]]))
        sound[refusals[-1].rows] = False
    kinds[~sound] = k.LONE * (is_whole | is_row)[~sound]
    if len(lone := np.flatnonzero(~has_id & sound & (is_row | is_label))):
        detail = f"no value in {settings.join_on!r}, the --join-on field"
        refusals.append(Refusal(lone, Reason.NO_ID, lambda _: detail))
    return Sorted(kinds, revises, refusals, skipped, int(np.sum(is_label & (kinds == k.NOTHING))), usual)


def _changes(rows: Rows, target: str) -> Flags:
    """Which rows are a database's updates, may be, are its events at all, and had their targets before."""
    found = np.zeros((4, len(rows)), np.bool_)
    for row, note in enumerate(() if rows.notes is None else rows.notes):
        if note and note.op:
            was = (note.before or {}).get(target)
            found[:, row] = (
                note.op == "update",
                note.op != "insert",
                True,
                was is not None and was == note.cells.get(target),
            )
    return found


def _with_features(
    rows: Rows, is_row: Flags, doubtful: Flags, usual: list[str], settings: ModelSettings
) -> tuple[Flags, list[str]]:
    """Which of the `doubtful` have over half of the features of the last row that had no target.

    A label may have fields of its own, or share a few, and a whole row may lack some.
    """
    names = [name for name in rows.names if is_candidate(name, settings)]
    columns, whole = [rows.position[name] for name in names], np.zeros(len(rows), np.bool_)
    if len(index := np.flatnonzero(doubtful)):
        before = np.maximum.accumulate(np.where(is_row, np.arange(len(rows)), -1))[index]
        own, theirs = (~np.isnan(rows.numbers[at][:, columns]) for at in (index, before))
        theirs[before < 0] = [name in usual for name in names]
        counts = np.where(before < 0, len(usual), theirs.sum(axis=1))
        whole[index] = np.where(counts, 2 * (own & theirs).sum(axis=1) > counts, own.any(axis=1))
    if is_row.any():
        last = rows.numbers[len(rows) - 1 - is_row[::-1].argmax(), columns].tolist()
        usual = sorted(name for name, cell in zip(names, last, strict=True) if cell == cell)
    return whole, usual


def _bad_targets(rows: Rows, targets: Floats, index: Ints, settings: ModelSettings) -> list[Refusal]:
    """Those of the rows whose targets no model could take. Such a label must not use its row up."""
    if not len(index):
        return []
    column = rows.position.get(settings.target)
    spell = numeric_cells(targets).spell if column is None else partial(rows.labels, column)
    alone = rows_from_cells([settings.target], [Cells(targets, spell)], len(rows))
    return Encoder(ModelSettings(target=settings.target)).sift(alone, index)
