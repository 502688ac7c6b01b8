"""Loads config/generate.py by its path: it is a script, and this test package may shadow the name `config`."""

import importlib.util
from pathlib import Path

CONFIG = Path(__file__).parents[2] / "config"
CHART = CONFIG / "chart"

_spec = importlib.util.spec_from_file_location("generate", CONFIG / "generate.py")
generate = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(generate)
