# Any layout that docs/layouts.md shows. The other data configs build on this one.
defaults: [keys, _self_]
