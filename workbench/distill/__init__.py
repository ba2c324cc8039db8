"""Recipes, losses, hints, the training loop and stored runs."""
