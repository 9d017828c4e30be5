"""From users' files to samples: layouts, mask decoding, the audit, splits and loaders."""
