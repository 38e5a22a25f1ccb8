"""`stream-lr fit`: one fit of all of a file's rows."""

import logging
import time
from pathlib import Path

from stream_lr.cli.files.outputs import check_outputs, replacing
from stream_lr.cli.files.reading import Reading, label
from stream_lr.cli.report.trace import Pairs
from stream_lr.cli.terminal.screen import print_json
from stream_lr.cli.terminal.tables import print_models
from stream_lr.cli.warming import announcing_compiles
from stream_lr.errors import SettingsError
from stream_lr.learning.offline.fitting import BatchFit, fit_batch
from stream_lr.settings.commands import FileSettings, FitSettings
from stream_lr.settings.model import ModelSettings

log = logging.getLogger(__name__)


def fit(path: str, model: ModelSettings, file: FileSettings, settings: FitSettings) -> None:
    if path == settings.test == "-":
        raise SettingsError("Standard input can be read only once; give --test a file.")
    check_outputs({"the input": path, "--test": settings.test}, {"--report": settings.report})
    with announcing_compiles(spinner=False):
        training = Reading(path, model, file)
        test = Reading(settings.test, model, file) if settings.test else None
        result = fit_batch(
            training.batches(),
            model,
            name=settings.name,
            solver=settings.solver,
            intercept=settings.intercept,
            max_iterations=settings.max_iterations,
            tolerance=settings.tolerance,
            survey=training.survey,
        )
    result.message.timestamp = time.time()
    warnings = training.warn([result.message])
    if test:
        result.score(test.batches(), test.survey)
        warnings += test.warn_of_test(result.message)
    if result.advice:
        log.warning("%s", result.advice)
        warnings.append(result.advice)
    if settings.report:
        _write_report(settings.report, label(path), result, warnings)
    (print_json if settings.json else print_models)([result.message])


def _write_report(path: Path, source: str, result: BatchFit, warnings: list[str]) -> None:
    from stream_lr.cli.report.page import fit_report  # matplotlib takes a second to import.

    pairs = Pairs()
    pairs.add(result.predictions, result.targets)
    with replacing(path) as page:
        page.write(fit_report(source, result.message, pairs, result.costs, result.effects(), warnings))
