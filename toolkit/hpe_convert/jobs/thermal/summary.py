"""How well a thermal store's meshes follow its landmarks."""

from hpe_convert.store.thermal_fit import describe_fit, fit_summary

__all__ = ["describe_fit", "fit_summary"]
