"""Creates, opens, moves and exports a run. The one package that chooses backends."""
