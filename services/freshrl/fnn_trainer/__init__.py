"""The FNN trainer service trains the feedback network, and selects the steps to ask labelers about.

Consumes: `LabelRevisionReady`, `RecordingReady`, `QueueRefillRequest`, `RolloutOffer`, `RecordingCreditRequest`.
Produces: `FnnReady`, `LabelRequest`, `RecordingRequest`, `RecordingOffer`, `RecordingCredit`, `RevisionResendRequest`.
"""
