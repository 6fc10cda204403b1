"""Tools whose definitions are sent only once the model needs them. `stages/defer.py` decides when that is so."""
