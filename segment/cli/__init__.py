"""The only layer that knows Hydra: from a command line to a plain config, and back to an exit."""
