"""Published corpora with a layout of their own, which `prepare` knows."""
