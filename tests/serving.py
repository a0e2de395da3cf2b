"""A real `batfm serve` on a free loopback port."""

import subprocess
from contextlib import contextmanager

import httpx
from helpers import BATFM, wait_for


@contextmanager
def serving(*arguments):
    """Gives a client, once every recording has been embedded. It ends with `kill -9`."""
    command = [*BATFM, "serve", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            link = process.stdout.readline().split()[1]
            with httpx.Client(base_url=link.split("?")[0], timeout=60, trust_env=False) as client:
                client.get(link)  # takes the cookie, if there is a token
                wait_for(lambda: not client.get("api/state").json()["waiting"], process)
                yield client
        finally:
            process.kill()


def listed(client, **query):
    return {
        item["name"]: item for item in client.get("api/recordings", params=query).json()["items"]
    }


def vet(client, item, *labels):
    return client.put(f"api/recordings/{item['id']}/labels", json={"labels": labels})
