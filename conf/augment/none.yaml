defaults: [keys, _self_]
