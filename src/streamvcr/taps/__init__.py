"""Where requests are caught: one module for each HTTP library."""

TAPS = {
    "httpx": "httpx",
    "httpx2": "httpx",
    "ssl": "certificates",
}
"""For each library, the module here whose `patches(library)` is applied once it is imported."""
