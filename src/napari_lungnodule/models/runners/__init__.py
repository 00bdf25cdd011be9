"""How each kind of network is run on a scan."""
