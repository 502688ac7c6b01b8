"""Logging with fields, as one JSON object a line."""

import json
import logging
import sys
from datetime import UTC, datetime


class Log:
    def __init__(self, name: str) -> None:
        self._logger = logging.getLogger(f"lbc.{name}")

    def debug(self, message: str, /, **fields: object) -> None:
        self._logger.debug(message, extra={"fields": fields})

    def info(self, message: str, /, **fields: object) -> None:
        self._logger.info(message, extra={"fields": fields})

    def warning(self, message: str, /, **fields: object) -> None:
        self._logger.warning(message, extra={"fields": fields})

    def error(self, message: str, /, **fields: object) -> None:
        self._logger.error(message, extra={"fields": fields})

    def exception(self, message: str, /, **fields: object) -> None:
        self._logger.exception(message, extra={"fields": fields})


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "level": record.levelname.lower(),
            "ts": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "logger": record.name.removeprefix("lbc."),
            "msg": record.getMessage(),
        } | getattr(record, "fields", {})
        if record.exc_info:
            line["stacktrace"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def log_to_stderr(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter())
    # Libraries stay at WARNING whatever the level: botocore's debug lines hold request bodies, secrets included.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("lbc").setLevel(level.upper())


logging.getLogger("lbc").addHandler(logging.NullHandler())
