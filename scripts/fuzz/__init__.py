"""Fuzzers for the parsers that we wrote. They open no connection.

Each module has `SEEDS`, and a `check` that lets only its parser's own refusal pass.
"""

import pkgutil

NAMES = [each.name for each in pkgutil.iter_modules(__path__) if each.name != "__main__"]
