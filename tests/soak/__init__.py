"""./bootstrap soak: mixed traffic and upsets, with every request audited."""
