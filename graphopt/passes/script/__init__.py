"""Rules for TorchScript that the passes `fold`, `simplify` and `cse` apply."""
