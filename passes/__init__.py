"""What plugs into PyTorch: FX passes, the compile backend, export and watching."""
