"""A service's log: one JSON object a line on standard error, with no record content."""

import logging
import traceback

import structlog


def configure(level: str = "info") -> None:
    """Send structlog's events, other libraries' warnings and Python's own through one JSON formatter."""
    stamps: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
        wrapper_class=structlog.make_filtering_bound_logger(level),
    )
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(structlog.processors.JSONRenderer(), foreign_pre_chain=stamps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for ours in ("tamis", "streams"):
        logging.getLogger(ours).setLevel(level.upper())


def describe(error: BaseException) -> str:
    """Name an unexpected exception by its type and place. Its message may quote a record."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name}, line {frame.lineno}"
