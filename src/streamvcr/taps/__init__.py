"""Where requests are caught: one module for each HTTP library."""

TAPS = {
    "socket": "guard",
    "asyncio": "guard",
    "aiohttp": "aiohttp",
    "http.client": "http_client",
    "httplib2": "http_client",
    "httpx": "httpx",
    "httpx2": "httpx",
    "ssl": "certificates",
    "tornado.curl_httpclient": "tornado",
    "tornado.simple_httpclient": "tornado",
    "urllib3": "urllib3",
}
"""For each library, the module here whose `patches(library)` is applied once it is imported."""
