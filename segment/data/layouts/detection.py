"""Finding out which layout a folder has, and listing it."""

from collections import Counter
from dataclasses import replace
from importlib import import_module
from pkgutil import iter_modules

from segment.core.configs import build
from segment.core.errors import UserError, require
from segment.core.excerpts import some
from segment.core.installation import DOCS
from segment.data.findings import Findings
from segment.data.layouts import Listing, by_id, formats
from segment.data.layouts.scene import list_scene
from segment.data.layouts.source import Source, listed_classes, typed_names
from segment.data.layouts.unused import list_unused
from segment.data.settings import Settings


class NoLabels(UserError):
    pass


def list_data(settings: Settings, findings: Findings) -> Listing:
    """The pairs under the root, with the classes that the user or the layout names."""
    if settings.layout:
        listing = build(settings.layout, settings.root)
        require(isinstance(listing, Listing), "data.layout must return a Listing.")
        listing = _with_classes(listing, settings)
    elif scene := list_scene(settings, findings):
        listing = _with_classes(scene, settings)
    else:
        listing = _detect(settings, findings)
    uses = Counter(pair.name for pair in listing.pairs)
    twice = [name for name, count in uses.items() if count > 1]
    require(not twice, f"Several photos are called {some(twice)}. Choose some with data.images.")
    return listing


def _detect(settings: Settings, findings: Findings) -> Listing:
    source = Source(settings, findings)
    modules = [
        import_module(f"{formats.__name__}.{m.name}") for m in iter_modules(formats.__path__)
    ]
    try:
        for layout in sorted(modules, key=lambda module: module.PRIORITY):
            if listing := layout.recognise(source):
                for pair in listing.pairs:
                    source.taken.update((str(pair.photo), str(pair.mask), *pair.bands))
                return (
                    _coloured(listing, settings)
                    if listing.numbered
                    else _with_classes(listing, settings)
                )
        source.report_unreadable_json()
        source.leave(source.masks, "are masks with no photo")
        raise NoLabels(
            f"Found {len(source.photos)} photos under {settings.root}, and no masks or annotations "
            "for them. Name the folders with data.images and data.masks, or see "
            f"{DOCS / 'layouts.md'}"
        )
    except UserError:
        source.take(source.photos)
        raise
    finally:  # they may be why nothing was found
        list_unused(source.unused(), settings, findings)


def _with_classes(listing: Listing, settings: Settings) -> Listing:
    typed = typed_names(settings)
    classes, colours = listing.classes, listing.colours
    if not classes:
        try:
            classes, colours = listed_classes(settings)
        except UserError:
            if not typed:
                raise
    if typed and colours:
        # Names typed in another order keep their colours.
        by_name = {name: colours.get(number) for number, name in by_id(classes).items()}
        moved = {n: by_name.get(name) for n, name in by_id(typed).items()}
        if all(moved.values()):
            colours = {number: colour for number, colour in moved.items() if colour}
    return _coloured(replace(listing, classes=typed or classes, colours=colours), settings)


def _coloured(listing: Listing, settings: Settings) -> Listing:
    if not settings.colours:
        return listing
    ids = listing.names or range(len(settings.colours))
    require(
        len(ids) == len(settings.colours),
        f"data.colours has {len(settings.colours)} colours for {len(ids)} classes. Give one each.",
    )
    return replace(listing, colours=dict(zip(ids, settings.colours, strict=True)))
