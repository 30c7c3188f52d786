"""Drawing primitives on matplotlib's Agg renderer. They know no plot kind."""
