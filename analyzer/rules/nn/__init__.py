"""Rules for the layers of neural networks, and for their backward operators."""
