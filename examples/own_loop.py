"""A policy round your own loop and your own tool: python own_loop.py POLICY PROMPT"""

import asyncio
import subprocess
import sys

from rungwise.api import ToolSpec, open_session

TESTS = ToolSpec("run_tests", "Run the project's tests.", {"type": "object", "properties": {}})


async def main(policy: str, prompt: str) -> None:
    async with open_session(policy, system="You explain test failures.", tools=[TESTS]) as session:
        async for call in session.turn(prompt):
            ran = subprocess.run([sys.executable, "-m", "unittest", "-v"], capture_output=True, text=True)
            call.finish(ran.stdout + ran.stderr, failed=ran.returncode != 0)
        print(f"{session.answer}\n${session.cost:.4f}; see `runner explain {session.id}`")


asyncio.run(main(*sys.argv[1:]))
