"""Any engine, on a Ray cluster."""
