"""Single requests that wait for a busy machine, where a first page can take more than the 5 s that httpx allows."""

from functools import partial

import httpx

get, post, options = (partial(each, timeout=60, verify=False) for each in (httpx.get, httpx.post, httpx.options))
