import asyncio
import os
import sys
from dataclasses import asdict

from mcp import Client, StdioServerParameters


def test_an_assistant_searches_and_fetches(handbook):
    command = ["-m", "semsearch", "mcp", "--index", str(handbook.path)]
    [hit] = handbook.search("Urlaubstage", 1, where={"lang": "en"})

    async def converse():
        async with Client(StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))) as client:
            tools = (await client.list_tools()).tools
            assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {"search": True, "fetch": True}
            found = await client.call_tool("search", {"query": "Urlaubstage", "k": 1, "where": ["lang=en"]})
            assert found.structured_content == {"hits": [asdict(hit)]}
            assert (await client.call_tool("search", {"query": "hotel", "filter": "lang=en"})).is_error
            refused = await client.call_tool("fetch", {"id": "/etc/hostname"})
            assert (refused.is_error, "No document has the id" in refused.content[0].text) == (True, True)
            whole = await client.call_tool("fetch", {"id": hit.id})
            assert whole.structured_content["text"] == handbook.get(hit.id).text
            part = await client.call_tool("fetch", {"id": hit.id, "start": hit.start, "length": hit.end - hit.start})
            assert part.structured_content["text"] == hit.text

    asyncio.run(converse())
