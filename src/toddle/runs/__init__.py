"""How a run is stored, in a folder or in memory."""
