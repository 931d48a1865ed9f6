"""The models that services share: settings, the manifest, messages, stored formats and the labeling API."""
