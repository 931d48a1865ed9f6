"""The label browser: ranks, describes, renders and edits the labels for the owner."""
