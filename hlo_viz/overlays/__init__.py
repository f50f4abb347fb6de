"""The registry of overlays. Every subclass of `Overlay` in a file of this package is found automatically."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache

from hlo_viz.draw.overlay import Overlay, Subject
from hlo_viz.errors import HloVizError

VIEWER_KEYS = frozenset("iprogtsef/+=-0?")
"""The characters that the viewer's own commands use."""


@cache
def registered() -> Mapping[str, type[Overlay]]:
    """The overlays by name, in the order of their buttons: the default one, and then the others alphabetically."""
    modules = [importlib.import_module(each.name) for each in pkgutil.iter_modules(__path__, f"{__name__}.")]
    classes = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    found = [each for each in classes if issubclass(each, Overlay) and "name" in vars(each)]
    if len(found) > min(len({each.name for each in found}), len({each.key for each in found})):
        listing = sorted(f"{each.name} has the key {each.key}" for each in found)
        raise TypeError(f"each overlay needs its own name and its own key, but {', '.join(listing)}")
    for each in found:
        if each.key in VIEWER_KEYS:
            raise TypeError(f"the overlay {each.name} cannot have the key {each.key}, which the viewer uses")
    return {each.name: each for each in sorted(found, key=lambda each: (not each.is_default, each.name))}


def named(name: str) -> type[Overlay]:
    if name not in list(registered()):
        raise HloVizError(f"there is no overlay {name!r}; choose one of {', '.join(registered())}")
    return registered()[name]


def default(subject: Subject | None = None) -> type[Overlay]:
    """The overlay to show when the user names none. One that suits the subject comes before the default one."""
    overlays = list(registered().values())
    return next((each for each in overlays if subject and each.suits(subject)), overlays[0])
