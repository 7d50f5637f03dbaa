"""Each HTTP client as `fetch(url, got, body, timeout)`, which posts and gives `got` each read."""

import asyncio
import http.client
import urllib.request
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import aiohttp
import httplib2
import httpx
import httpx2
import requests
import trio
import urllib3
from tornado.httpclient import AsyncHTTPClient

PATH = "/v1/chat/completions"
BODY = b'{"stream":true,"stream_options":{"include_usage":true},"messages":[{"content":"Hi"}]}'
JSON = {"content-type": "application/json"}


def with_httpx(library, url, got, body=BODY, timeout=5):
    with library.stream("POST", url, content=body, headers=JSON, timeout=timeout) as response:
        for data in response.iter_bytes():
            got(data)


async def with_async_httpx(library, url, got, body=BODY, timeout=5):
    async with (
        library.AsyncClient(timeout=timeout) as client,
        client.stream("POST", url, content=body, headers=JSON) as response,
    ):
        async for data in response.aiter_bytes():
            got(data)


def with_requests(url, got, body=BODY, timeout=5):
    with requests.post(url, body, headers=JSON, stream=True, timeout=timeout) as response:
        for data in response.iter_content(None):
            got(data)


def with_urllib3(url, got, body=BODY, timeout=5):
    with urllib3.PoolManager(retries=False, timeout=timeout) as pool:
        response = pool.request("POST", url, body=body, headers=JSON, preload_content=False)
        with closing(response):
            while data := response.read1():
                got(data)


async def with_aiohttp(url, got, body=BODY, timeout=5):
    async with (
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(sock_read=timeout)) as session,
        session.post(url, data=body, headers=JSON) as response,
    ):
        async for data in response.content.iter_any():
            got(data)


def with_urllib(url, got, body=BODY, timeout=5):
    with urllib.request.urlopen(urllib.request.Request(url, body, JSON), None, timeout) as response:
        while data := response.read1():
            got(data)


def with_http_client(url, got, body=BODY, timeout=5):
    """Step by step, and with the body in chunks."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc, timeout=timeout)) as connection:
        connection.connect()
        connection.putrequest("POST", parts.path)
        for header in (JSON | {"transfer-encoding": "chunked"}).items():
            connection.putheader(*header)
        connection.endheaders([body[:9], body[9:]], encode_chunked=True)
        with connection.getresponse() as response:
            while data := response.read1():
                got(data)


def with_httplib2(url, got, body=BODY, timeout=5):
    with closing(httplib2.Http(timeout=timeout)) as client:
        got(client.request(url, "POST", body, JSON)[1])


async def with_tornado(url, got, body=BODY, timeout=5):
    with closing(AsyncHTTPClient(force_instance=True)) as client:
        options = {"streaming_callback": got, "request_timeout": timeout}
        await client.fetch(url, method="POST", body=body, headers=JSON, **options)


def on_asyncio(fetch):
    return lambda *args, **options: asyncio.run(fetch(*args, **options))


def on_trio(fetch):
    return lambda *args, **options: trio.run(partial(fetch, *args, **options))


STREAMING = {
    "httpx": partial(with_httpx, httpx),
    "httpx2": partial(with_httpx, httpx2),
    "httpx-asyncio": on_asyncio(partial(with_async_httpx, httpx)),
    "httpx2-asyncio": on_asyncio(partial(with_async_httpx, httpx2)),
    "httpx-trio": on_trio(partial(with_async_httpx, httpx)),
    "httpx2-trio": on_trio(partial(with_async_httpx, httpx2)),
    "requests": with_requests,
    "urllib3": with_urllib3,
    "aiohttp": on_asyncio(with_aiohttp),
    "urllib": with_urllib,
    "http.client": with_http_client,
}
CLIENTS = STREAMING | {"httplib2": with_httplib2, "tornado": on_asyncio(with_tornado)}


def reads_of(client, url, **options):
    reads = []
    CLIENTS[client](url, reads.append, **options)
    return reads
