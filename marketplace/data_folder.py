"""Finds the folder of a SQLite site. Commands need it before the settings are loaded, since those create it."""

import os
from pathlib import Path

import platformdirs


def data_folder() -> Path:
    named = os.environ.get("DRIVETHRU_DATA_DIR", "").strip()
    return Path(named or platformdirs.user_data_dir("drivethru")).expanduser().absolute()
