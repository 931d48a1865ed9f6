"""HTTP response headers that distinguish the labeling API's responses from those of a proxy or another server."""

API_HEADER = "Freshrl-Api"
"""Set on every response of the labeling service."""

REJECTION_HEADER = "Freshrl-Refusal"
"""Set if the run rejected the request's content, as opposed to an unknown token or route."""
