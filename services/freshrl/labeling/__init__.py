"""The labeling service leases clips to people and simulated teachers, and owns their labels.

Consumes:
    bus: `LabelRequest`, `RevisionResendRequest` and `ActorHeartbeat`.
    HTTP: answers, sign-ups and the owner's commands (`api`).
    store: clips, sprite sheets, privileged state and instruction images, which it serves to labelers; validation
        results, previews and FNN headers, for the owner's page; label revisions, the FNN and the feedback buffer, to
        detect a restored database.
    database: its own `tables`; the run's statistics and leader leases, for the owner's page.
    files: label files and bundles to import (`label_files`).

Produces:
    bus: `LabelRevisionReady` and `QueueRefillRequest`.
    HTTP: tasks, tokens, reports, and the labeling, sign-up and owner's pages (`static`).
    store: `LabelRevision` objects, and the clips of imported bundles.
    database: its own `tables`.
    files: exported label files and bundles.
    metrics: the queue depth and the answer count.

Start at `service.LabelingService.step` for the bus, and at `api.labeler_routes` for HTTP.
"""
