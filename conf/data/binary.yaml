# Any layout, read as foreground against background.
defaults: [folder, _self_]

binary: true
