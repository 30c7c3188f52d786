"""Puts each panel on a card, and the cards in a grid under a header."""
