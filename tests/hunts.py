"""Hunts in memory, with the small models of config/test.yaml."""

from commands import TEST_CONFIG

import hepad
from hepad.config import HuntConfig, read_yaml

SETTINGS = HuntConfig.validate_config(read_yaml(TEST_CONFIG))


def run_hunt(events, *methods, **settings):
    """`hepad.hunt` with these methods, or else the default ones."""
    return hepad.hunt(events, **read_yaml(TEST_CONFIG) | {"methods": methods} | settings)
