"""Ways to run a recurrent layer. `choice` picks one; `stock` is the reference."""
