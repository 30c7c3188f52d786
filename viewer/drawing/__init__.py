"""Drawing primitives on matplotlib's renderers. They know nothing of the kinds of plot."""
