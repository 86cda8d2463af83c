"""Tryout's plugin, for a plugins folder. Airflow finds it without this file once the package is installed."""

from tryout.web import plugin


class TryoutPlugin(plugin.TryoutPlugin):
    pass
