"""The forms in which people keep their data. `data.manifest` chooses among them."""
