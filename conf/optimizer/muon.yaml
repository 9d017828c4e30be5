# Muon for the weight matrices outside the backbone, and AdamW for all else.
defaults:
  - adamw
  - _self_
_target_: segment.training.muon.Muon
