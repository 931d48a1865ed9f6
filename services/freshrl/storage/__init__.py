"""A run's persistent state: the object store and the SQL database.

- `object_store`: the `ObjectStore` interface, implemented by `s3` (deployed) and `filesystem` (embedded).
- `artifacts`: versioned series of weights and other arrays in the object store.
- `database`: connections to PostgreSQL (deployed) or SQLite (embedded).
- `bulk_statements`, `direct_execution`: cheaper forms of the statements that run for every request.
- `migrations/`: the Alembic history of the whole schema, including the tables that `freshrl.labeling` owns.
- `leader_lease`, `lease_keeper`: leader election for the roles that have one active process per run.
- `run_stats`, `run_status`: a run's counters and chunk index, and the summary that `freshrl status` prints.
- `sqlite_integrity`: corruption checks for the embedded database and bus.
"""
